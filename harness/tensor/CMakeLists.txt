opcert_add_folder(tensor
  builder.cpp
  check.cpp
  tensor.cpp)
