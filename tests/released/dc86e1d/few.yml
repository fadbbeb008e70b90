nlu:
- intent: flight
  examples: |
    - fly to [Oslo](city)
    - fly to [Lima](city) now
    - fly from [Lima](city)
    - fly from [Oslo](city) to [Lima](city)
    - fly now
- intent: weather
  examples: |
    - weather in [Oslo](city)
    - is it cold in [Lima](city)
    - weather now
    - is it cold
    - [Lima](city) weather
- intent: wake_me
  examples: |
    - wake me at [noon](time)
    - wake me at [7 am](time)
    - wake me now
    - at [noon](time) wake me
    - wake me
- lookup: city
  examples: |
    - San Jose
    - Salem
