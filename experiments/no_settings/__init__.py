"""What `icsl train DATA` gives with no settings, on test. A study would fix every key.

python -m experiments.no_settings            # print the tables from results.json
python -m experiments.no_settings 5-shot     # first run the missing cases that start so
python -m experiments.no_settings sets --dev # print their scores on dev, and store nothing
"""
