# The demo's labels. Pretraining never sees its lines, and scores its dev set from these alone.
intents:
  flight:
  hotel:
  restaurant:
  weather:
  alarm:
  music:
  taxi:
  greeting:
slots:
  fromloc.city_name: the origin of a flight
  toloc.city_name: the destination of a flight
  city: the city of a hotel, restaurant or forecast
  date: a day
  time: a time of day
  party_size: the number of people
  cuisine: a kind of food
  artist: a musician or band
  genre: a style of music
  place: where a taxi goes
