opcert_add_folder(tensor
  builder.cpp
  check.cpp
  packing.cpp
  quantisation.cpp
  tensor.cpp
  value_check.cpp)
