nlu:
- intent: flight
  examples: |
    - fly from [Oslo]{"entity": "city", "role": "from"} to [Lima]{"entity": "city", "role": "to"}
    - fly from [Lima]{"entity": "city", "role": "from"} to [Oslo]{"entity": "city", "role": "to"}
- intent: alarm
  examples: |
    - wake me at [noon](time)
- intent: alarm#flight
  examples: |
    - wake me at [noon](time), fly to [Oslo]{"entity": "city", "role": "to"}
- intent: out_of_scope
  examples: |
    - is it cold
- synonym: "12:00"
  examples: |
    - noon
    - midday
