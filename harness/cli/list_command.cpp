// list ops and list backends.
#include <opcert/harness/cli/commands.h>
#include <opcert/harness/cli/op_table.h>
#include <opcert/harness/cli/terminal.h>
#include <opcert/harness/report/text/run_record.h>
#include <opcert/harness/run/runner.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <nlohmann/json.hpp>

namespace opcert {
namespace {

using Json = nlohmann::ordered_json;

// The same facts, for programs and for people.
struct Listing {
  Json json = Json::array();
  std::vector<std::vector<std::string>> rows;
};

template <class T>
std::vector<std::string> name_list(const std::vector<T>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const T value : values) names.emplace_back(name(value));
  return names;
}

Listing list_ops(RunOptions options) {
  // The catalogue is the same on both built-in backends, and this one starts at once.
  if (options.backend.empty()) options.backend = "host";
  const BackendSummary backend = describe_backend(options);
  Listing listing{.rows = {{"op", "PyTorch", "calls", "dtypes", "domain on " + backend.info.name}}};
  for (const OpSummary& op : backend.ops) {
    const std::vector<std::string> forms = name_list(op.forms);
    const std::vector<std::string> dtypes = name_list(op.dtypes.list());
    listing.rows.push_back({op.name, op.torch_path, join(forms, ","),
                            op.dtypes == all_dtypes ? "all" : join(dtypes, ","),
                            op.domain ? to_string(*op.domain) : "unsupported"});
    listing.json.push_back({{"name", op.name},
                            {"family", op.family},
                            {"torch", op.torch_path},
                            {"calls", forms},
                            {"dtypes", dtypes},
                            {"supported", op.domain.has_value()},
                            {"domain", op.domain ? Json(to_string(*op.domain)) : Json()}});
  }
  return listing;
}

Listing list_backends(RunOptions options) {
  std::vector<std::string> names{"cuda", "host"};
  if (!options.backend.empty() && std::ranges::count(names, options.backend) == 0) {
    names.push_back(options.backend);
  }
  Listing listing{.rows = {{"backend", "here"}}};
  for (const std::string& backend : names) {
    options.backend = backend;
    try {
      const BackendInfo info = describe_backend(options).info;
      listing.rows.push_back({backend, describe(info)});
      listing.json.push_back({{"name", backend},
                              {"available", true},
                              {"version", info.version},
                              {"device", info.device}});
    } catch (const Error& error) {
      listing.rows.push_back({backend, strfmt("not available: {}", error.what())});
      listing.json.push_back({{"name", backend}, {"available", false}, {"reason", error.what()}});
    }
  }
  listing.rows.push_back({"path/to/lib.so", "a plug-in"});
  return listing;
}

}  // namespace

int list_command(const Invocation& invocation) {
  const std::vector<std::string>& words = invocation.arguments.words;
  if (words.size() != 1) throw Error("list takes one word: ops or backends");
  if (words[0] != "ops" && words[0] != "backends") {
    throw Error(unknown_name("list", words[0], {"ops", "backends"}));
  }
  if (invocation.arguments.has("markdown")) {
    if (words[0] != "ops" || invocation.arguments.has("json") ||
        invocation.arguments.has("backend")) {
      throw Error("--markdown is for list ops, without --json or --backend");
    }
    print(format_op_table());
    return exit_passed;
  }
  const RunOptions& options = invocation.settings.run;
  Listing listing = words[0] == "ops" ? list_ops(options) : list_backends(options);
  if (invocation.arguments.has("json")) {
    print(listing.json.dump(1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n');
    return exit_passed;
  }
  for (auto& row : listing.rows) {
    for (std::string& cell : row) cell = printable(cell);
  }
  print(format_table(listing.rows, "lllll"));
  return exit_passed;
}

}  // namespace opcert
