# Numbers in the message are masked.
mlec fit models/unnormalised.model data/sample.txt
