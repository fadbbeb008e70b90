intents:
  flight: fly to a city
  weather: is it cold
  wake_me:
