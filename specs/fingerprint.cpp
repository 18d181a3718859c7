#include <opcert/specs/fingerprint.h>

#include <opcert/specs/random.h>

#include <bit>
#include <string_view>

namespace opcert {
namespace {

class Hasher {
 public:
  std::uint64_t value() const { return state_; }

  void add(const Case& test) {
    add_all(test.op, test.call, test.stream, test.repeats, test.threads, test.inputs.size());
    for (const auto& [name, value] : test.attrs) add_all(name, to_string(value));
    for (int i = 0; i < test.operand_count(); ++i) add(test.operand(i));
    for (const Case& earlier : test.before) add(earlier);
  }

 private:
  template <class... Parts>
  void add_all(const Parts&... parts) {
    (add(parts), ...);
  }

  template <class Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void add(Number number) {
    state_ = derive_seed(state_, static_cast<std::uint64_t>(number));
  }
  void add(double number) { add(std::bit_cast<std::uint64_t>(number)); }
  void add(std::complex<double> number) { add_all(number.real(), number.imag()); }
  void add(const std::string& text) { add_bytes(text); }
  // Not std::hash, which differs between libraries: the digests of plans are made of these.
  void add_bytes(std::string_view bytes) {
    std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
    for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
    add(hash);
  }

  void add(const Scalar& scalar) {
    add(scalar.index());
    std::visit([this](auto held) { add(held); }, scalar);
  }

  void add(const DataSpec& data) {
    add_all(data.kind, data.a, data.b, data.seed, data.axis, data.period, data.value);
    add_bytes({reinterpret_cast<const char*>(data.values.data()),
               static_cast<std::size_t>(data.values.size_bytes())});
    for (const Patch& patch : data.patches)
      add_all(patch.begin, patch.count, patch.step, patch.value);
  }

  void add(const InputSpec& spec) {
    add_all(spec.kind, spec.dtype, spec.scalar, spec.data, spec.layout.offset, spec.layout.rank(),
            spec.storage, spec.storage_size, spec.placement.edge, spec.placement.slack);
    for (int dim = 0; dim < spec.layout.rank(); ++dim) {
      add_all(spec.layout.shape[dim], spec.layout.strides[dim]);
    }
  }

  std::uint64_t state_ = 0;
};

}  // namespace

std::uint64_t fingerprint(const Case& test) {
  Hasher hasher;
  hasher.add(test);
  return hasher.value();
}

}  // namespace opcert
