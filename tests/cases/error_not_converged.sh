# Numbers in the message are masked.
mlec fit models/jagged.model data/sample.txt
