opcert_add_folder(judge
  catalogue.cpp
  compare.cpp
  conventions.cpp
  judge.cpp
  note.cpp
  outcome.cpp
  typical.cpp)
