mlec models uniform
