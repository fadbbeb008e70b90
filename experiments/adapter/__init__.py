"""What the pretrained adapter gives with no other settings. A study would fix every key.

python -m experiments.adapter                    # print the tables from results.json
python -m experiments.adapter few values         # first run the missing cases that start so
python -m experiments.adapter few --as "other sectors" --adapter runs/specialist
python -m experiments.adapter few --dev          # print dev's scores, and store nothing
"""
