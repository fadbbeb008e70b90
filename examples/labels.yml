intents:
  order: the customer wants a drink, such as a coffee or a tea
  price: how much something costs
  hours: when the cafe opens or closes
  status: whether an order is ready yet
  cancel: the customer no longer wants an order
slots:
  drink: a coffee, a tea or another drink
  size: how large the cup is
  milk: the kind of milk
  count: how many drinks
  day: a day of the week, or a date
  time: a time of day
