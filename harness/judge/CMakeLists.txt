opcert_add_folder(judge
  catalogue.cpp
  compare.cpp
  judge.cpp
  note.cpp
  outcome.cpp
  typical.cpp)
