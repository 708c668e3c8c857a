en:
  save: Save the file.
  menu:
    help: Show the help.
    quit: Leave the program.
