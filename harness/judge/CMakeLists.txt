opcert_add_folder(judge
  catalogue.cpp
  compare.cpp
  judge.cpp
  outcome.cpp)
