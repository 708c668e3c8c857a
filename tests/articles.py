"""Model-written texts to summarise."""

BRIDGE = "The bridge is closed on Monday because of the storm."
LIBRARY = (
    "The town of Eastwick will reopen its central library on Saturday after two years of repairs. "
    "A burst pipe flooded the building and destroyed more than 12,000 books. "
    "The repairs cost 4.2 million pounds, about half of which came from a national heritage fund. "
    "Volunteers dried and restored nearly 3,000 rare volumes in a school gymnasium. "
    "The new building has a larger children's section, a recording studio and a roof garden. "
    "Mayor Helen Carter said that the library had been missed more than any other public building. "
    "Opening hours will be extended until nine in the evening on weekdays. "
    "Some residents have criticised the cost, and say that two smaller branches were closed to pay for it. "
    "The council answers that a mobile library will visit those neighbourhoods twice a week. "
    "Engineers have replaced all the pipes and installed sensors that shut off the water when they detect a leak. "
    "The archive of local newspapers has been scanned and can now be searched from home. "
    "A festival with readings and concerts is planned for the first weekend of June."
)
