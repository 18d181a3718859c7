#include <opcert/specs/dtype.h>

#include <opcert/specs/error.h>

#include <string>
#include <utility>

namespace opcert {

DType parse_dtype(std::string_view text) {
  constexpr auto aliases = std::to_array<std::pair<std::string_view, DType>>({{"half", f16},
                                                                              {"float", f32},
                                                                              {"double", f64},
                                                                              {"short", i16},
                                                                              {"int", i32},
                                                                              {"long", i64},
                                                                              {"cfloat", c64},
                                                                              {"cdouble", c128},
                                                                              {"fp16", f16},
                                                                              {"fp32", f32},
                                                                              {"fp64", f64},
                                                                              {"e4m3", e4m3fn},
                                                                              {"e8m0fnu", e8m0},
                                                                              {"int4x2", i4x2}});
  constexpr std::string_view prefix = "torch.";
  const std::string_view bare = text.starts_with(prefix) ? text.substr(prefix.size()) : text;
  for (std::size_t i = 0; i < dtype_table.size(); ++i) {
    if (bare == dtype_table[i].name || bare == dtype_table[i].torch_name) {
      return static_cast<DType>(i);
    }
  }
  for (const auto& [alias, dtype] : aliases) {
    if (bare == alias) return dtype;
  }
  std::vector<std::string> known;
  for (const DTypeInfo& entry : dtype_table) {
    known.emplace_back(bare.size() > 5 && !bare.starts_with('e') ? entry.torch_name : entry.name);
  }
  throw Error(unknown_name("dtype", bare, known));
}

std::vector<DType> DTypeSet::list() const {
  std::vector<DType> dtypes;
  dtypes.reserve(size());
  for (std::uint32_t rest = bits_; rest != 0; rest &= rest - 1) {
    dtypes.push_back(static_cast<DType>(std::countr_zero(rest)));
  }
  return dtypes;
}

}  // namespace opcert
