de:
  save: Speichern Sie die Datei.
  menu:
    help: Zeigen Sie die Hilfe an.
    quit: Verlassen Sie das Programm.
