// What sweep.json and bench.json have in common.
#pragma once

#include <opcert/harness/report/text/run_record.h>
#include <opcert/harness/support/version.h>

#include <nlohmann/json.hpp>

#include <cmath>

namespace opcert::measure {

using Json = nlohmann::ordered_json;

// NaN and the infinities are written as in a case file.
inline Json number_json(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

inline Json backend_json(const BackendInfo& backend) {
  return {{"name", backend.name}, {"version", backend.version}, {"device", backend.device}};
}

// The first backend's members, and the second's under "against".
inline std::string document_text(const std::vector<Json>& sides, int indent) {
  Json json{{"format", 1}, {"version", version()}};
  json.update(sides.at(0));
  if (sides.size() > 1) json["against"] = sides[1];
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace opcert::measure
