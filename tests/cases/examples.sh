mlec fit ../../examples/admissions.model ../../examples/admissions.csv
mlec fit ../../examples/dose_response.model ../../examples/dose_response.csv
mlec fit ../../examples/extra_zeros.model ../../examples/extra_zeros.csv
mlec fit ../../examples/floods.model ../../examples/floods.csv
mlec fit ../../examples/peak.model ../../examples/peak.csv
mlec fit ../../examples/survival.model ../../examples/survival.csv
