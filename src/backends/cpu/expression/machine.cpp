#include "backends/cpu/expression/machine.h"

#include <algorithm>
#include <bit>

#include "backends/cpu/expression/scalars.h"
#include "backends/cpu/flush_denormals.h"
#include "backends/cpu/scratch.h"
#include "base/half.h"
#include "base/math.h"

namespace eaves::cpu {
namespace {

using Kind = Instruction::Kind;

constexpr int64_t kMostRows = 64;

struct Half {
  uint16_t bits;
  explicit operator float() const { return half_to_float(bits); }
};

struct BFloat {
  uint16_t bits;
  explicit operator float() const { return bfloat_to_float(bits); }
};

/// Calls `action` with a pointer to the elements of a type that is loaded in Float form.
template <class Action>
void with_elements(DType dtype, const std::byte* data, const Action& action) {
  if (dtype == DType::UInt8) return action(reinterpret_cast<const uint8_t*>(data));
  if (dtype == DType::Int8) return action(reinterpret_cast<const int8_t*>(data));
  if (dtype == DType::Float16) return action(reinterpret_cast<const Half*>(data));
  if (dtype == DType::BFloat16) return action(reinterpret_cast<const BFloat*>(data));
  action(reinterpret_cast<const float*>(data));
}

/// The registers of one thread, and the block that they hold.
class Machine {
 public:
  Machine(const Program& program, const Call& call, int64_t most_rows, int64_t most_columns)
      : program_(program),
        call_(call),
        row_size_(most_rows),
        size_(round_up(most_rows * most_columns, kMostLanes) + kMostLanes) {
    thread_local Scratch float_memory;
    thread_local Scratch scalar_memory;
    const auto [rows, floats, wides] = program.registers;
    const int64_t axes = std::ssize(program.extents) - 1;
    floats_ = float_memory.reserve(floats * size_);
    rows_ = scalar_memory.reserve<Scalar>(rows * row_size_ + wides * size_ + 2 * axes);
    wides_ = rows_ + rows * row_size_;
    extents_ = {wides_ + wides * size_, static_cast<size_t>(axes)};
    index_ = extents_.data() + axes;
    for (int64_t axis = 0; axis < axes; ++axis) extents_[axis].integer = evaluate(program.extents[axis], call.sizes);
  }

  /// The results go to `replaced`, which is laid out as the argument is, or else to the step's output.
  void run(const Rectangle& strip, const float* argument, int64_t argument_pitch, float* replaced) {
    block_ = strip;
    block_.rows = std::min(row_size_, strip.rows);
    argument_pitch_ = argument_pitch;
    execute(program_.once);
    seek(strip.first_row);
    for (int64_t done = 0; done < strip.rows; done += block_.rows) {
      block_.rows = std::min(row_size_, strip.rows - done);
      argument_ = argument + done * argument_pitch;
      count_rows();
      execute(program_.each_block);
      if (replaced == nullptr)
        store();
      else
        call_.kernels.copy_rows(replaced + done * argument_pitch, argument_pitch, floats(program_.value),
                                block_.columns, block_.rows, block_.columns);
    }
  }

 private:
  float* floats(const Register& which) const { return floats_ + which.number * size_; }
  Scalar* scalars(const Register& which) const {
    return which.form == Form::Row ? rows_ + which.number * row_size_ : wides_ + which.number * size_;
  }
  int64_t count_of(const Register& which) const { return block_.rows * (which.form == Form::Row ? 1 : block_.columns); }

  void fill(float* out, int64_t count, float value) const { call_.kernels.spread(&value, out, 1, count); }

  void seek(int64_t row) {
    for (size_t axis = extents_.size(); axis-- > 0; row /= extents_[axis].integer)
      index_[axis].integer = row % extents_[axis].integer;
  }

  /// Sets the rows' variables, and moves on to the next block.
  void count_rows() {
    for (int64_t row = 0; row < block_.rows; ++row) {
      for (size_t axis = 0; axis < extents_.size(); ++axis) rows_[axis * row_size_ + row] = index_[axis];
      for (size_t axis = extents_.size(); axis-- > 0 && ++index_[axis].integer == extents_[axis].integer;)
        index_[axis].integer = 0;
    }
  }

  void execute(const std::vector<Instruction>& code) {
    for (const Instruction& instruction : code) execute(instruction);
  }

  void execute(const Instruction& instruction) {
    const auto& [kind, expr, result, operands, function, identity, body, widening] = instruction;
    const int64_t count = count_of(result);
    switch (kind) {
      case Kind::Size:
        std::fill_n(scalars(result), count, expr.is_constant() ? identity : Scalar{evaluate(expr, call_.sizes)});
        return;
      case Kind::Column:
        for (int64_t i = 0; i < count; ++i) scalars(result)[i].integer = block_.first_column + i % block_.columns;
        return;
      case Kind::Argument: return read_argument(expr.dtype(), result);
      case Kind::Convert: return convert(operands[0], result);
      case Kind::Scalars:
        return compute(expr.op(), operands[0].dtype, result.dtype,
                       {scalars(operands[0]), scalars(operands[operands.size() / 2]), scalars(operands.back())},
                       scalars(result), count);
      case Kind::Vectors:
        return function(floats(operands[0]), floats(operands[operands.size() / 2]), floats(operands.back()),
                        floats(result), count);
      case Kind::Gather: return gather(instruction);
      case Kind::Stream: return stream(instruction);
      case Kind::Lookup: return look_up(instruction);
      case Kind::Fold: return operands[0].form == Form::Float ? fold_floats(instruction) : fold_scalars(instruction);
      case Kind::Loop: return loop(instruction);
      case Kind::Total: return total(instruction);
      case Kind::Require: {
        const std::span conditions(scalars(operands[0]), count_of(operands[0]));
        if (std::ranges::find(conditions, 0, &Scalar::integer) != conditions.end()) call_.fault = true;
      }
    }
  }

  void read_argument(DType dtype, const Register& to) const {
    const int64_t columns = block_.columns;
    if (dtype == to.dtype)
      return call_.kernels.copy_rows(floats(to), columns, argument_, argument_pitch_, block_.rows, columns);
    call_.kernels.read_integers(floats(to), columns, dtype, argument_, argument_pitch_, block_.rows, columns);
  }

  void convert(const Register& from, const Register& to) const {
    const bool is_real = is_float(from.dtype);
    const bool keeps_bits = from.dtype == DType::Int32;
    const auto narrow = [&](Scalar value) {
      if (keeps_bits) return std::bit_cast<float>(static_cast<int32_t>(value.integer));
      return is_real ? static_cast<float>(value.real) : static_cast<float>(value.integer);
    };
    const auto widen = [&](float value) {
      if (keeps_bits) return Scalar{.integer = std::bit_cast<int32_t>(value)};
      return is_real ? Scalar{.real = value} : Scalar{.integer = static_cast<int64_t>(value)};
    };
    const int64_t columns = block_.columns;
    if (from.form == Form::Row && to.form == Form::Float) {
      std::array<float, kMostRows> values;
      std::transform(scalars(from), scalars(from) + block_.rows, values.begin(), narrow);
      call_.kernels.spread(values.data(), floats(to), block_.rows, columns);
    } else if (from.form == Form::Row) {
      for (int64_t row = 0; row < block_.rows; ++row)
        std::fill_n(scalars(to) + row * columns, columns, scalars(from)[row]);
    } else if (to.form == Form::Float) {
      std::transform(scalars(from), scalars(from) + count_of(from), floats(to), narrow);
    } else {
      std::transform(floats(from), floats(from) + count_of(from), scalars(to), widen);
    }
  }

  void gather(const Instruction& load) const {
    const std::byte* data = call_.inputs[load.expr->slot];
    const Scalar* guards = scalars(load.operands[0]);
    const Scalar* positions = scalars(load.operands[1]);
    const int64_t count = count_of(load.result);
    if (load.result.form == Form::Float) {
      float* out = floats(load.result);
      return with_elements(load.result.dtype, data, [&](const auto* from) {
        for (int64_t i = 0; i < count; ++i)
          out[i] = guards[i].integer != 0 ? static_cast<float>(from[positions[i].integer]) : 0;
      });
    }
    Scalar* out = scalars(load.result);
    for (int64_t i = 0; i < count; ++i) {
      out[i] = {};
      if (guards[i].integer != 0) read_scalars(load.result.dtype, data, positions[i].integer, 0, out + i, 1);
    }
  }

  void stream(const Instruction& load) const {
    const std::byte* data = call_.inputs[load.expr->slot];
    const int64_t columns = block_.columns;
    for (int64_t row = 0; row < block_.rows; ++row) {
      const bool is_wanted = scalars(load.operands[0])[row].integer != 0;
      const int64_t step = scalars(load.operands[2])[row].integer;
      const int64_t first = is_wanted ? scalars(load.operands[1])[row].integer + block_.first_column * step : 0;
      if (load.result.form == Form::Wide) {
        Scalar* out = scalars(load.result) + row * columns;
        if (is_wanted)
          read_scalars(load.result.dtype, data, first, step, out, columns);
        else
          std::fill_n(out, columns, Scalar{});
      } else if (float* out = floats(load.result) + row * columns; !is_wanted) {
        fill(out, columns, 0);
      } else if (load.result.dtype != DType::Float32) {
        read_run(out, load.result.dtype, data, first, step);
      } else {
        const float* const from = call_.floats(load.expr->slot) + first;
        const auto [rows, pitch] = even_rows(row, load.operands[1], load.operands[2], load.operands[0]);
        if (step == 1)
          call_.kernels.copy_rows(out, columns, from, pitch, rows, columns);
        else
          call_.kernels.gather_rows(out, columns, from, pitch, step, rows, columns);
        row += rows - 1;
      }
    }
  }

  struct EvenRows {
    int64_t count, pitch;
  };

  /// The rows from `first` on that are wanted, and lie in memory as those of one matrix do.
  EvenRows even_rows(int64_t first, const Register& position, const Register& step, const Register& guard = {}) const {
    const Scalar* const positions = scalars(position);
    const Scalar* const steps = scalars(step);
    const auto goes_on = [&](int64_t row) {
      return row < block_.rows && (!guard || scalars(guard)[row].integer != 0) &&
             steps[row].integer == steps[first].integer;
    };
    if (!goes_on(first + 1)) return {1, 0};
    const int64_t pitch = positions[first + 1].integer - positions[first].integer;
    int64_t end = first + 2;
    while (goes_on(end) && positions[end].integer - positions[end - 1].integer == pitch) ++end;
    return {end - first, pitch};
  }

  void look_up(const Instruction& load) const {
    const Scalar* offsets = scalars(load.operands[1]);
    float* out = floats(load.result);
    for (int64_t row = 0, columns = block_.columns; row < block_.rows; ++row, out += columns) {
      const float* start = call_.floats(load.expr->slot) + scalars(load.operands[0])[row].integer;
      for (int64_t i = 0; i < columns; ++i) out[i] = start[offsets[i].integer];
    }
  }

  void read_run(float* to, DType dtype, const std::byte* data, int64_t first, int64_t step) const {
    const int64_t count = block_.columns;
    if (step == 1 && is_byte(dtype)) return call_.kernels.read_integers(to, 0, dtype, data + first, 0, 1, count);
    if (step == 1 && !is_half(dtype))
      return call_.kernels.copy_rows(to, 0, reinterpret_cast<const float*>(data) + first, 0, 1, count);
    with_elements(dtype, data, [&](const auto* from) {
      for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[first + i * step]);
    });
  }

  void write_run(DType dtype, int64_t first, int64_t step, const float* from) const {
    const int64_t count = block_.columns;
    if (std::byte* const to = call_.output + first; is_byte(dtype)) {
      if (step == 1) return call_.kernels.write_bytes(dtype, to, from, count);
      for (int64_t i = 0; i < count; ++i) to[i * step] = static_cast<std::byte>(static_cast<int>(from[i]));
      return;
    }
    if (uint16_t* const to = reinterpret_cast<uint16_t*>(call_.output) + first; is_half(dtype)) {
      for (int64_t i = 0; i < count; ++i)
        to[i * step] = dtype == DType::Float16 ? float_to_half(from[i]) : float_to_bfloat(from[i]);
      return;
    }
    float* const to = reinterpret_cast<float*>(call_.output) + first;
    if (step == 1) return call_.kernels.copy_rows(to, 0, from, 0, 1, count);
    for (int64_t i = 0; i < count; ++i) to[i * step] = from[i];
  }

  void fold_floats(const Instruction& reduce) const {
    std::array<float, kMostRows> totals;
    call_.kernels.fold(reduce.expr->combiner, static_cast<float>(reduce.identity.real), floats(reduce.operands[0]),
                       block_.rows, block_.columns, totals.data());
    const bool is_index = reduce.result.dtype == DType::Int64;
    std::transform(totals.begin(), totals.begin() + block_.rows, scalars(reduce.result), [&](float total) {
      return is_index ? Scalar{.integer = static_cast<int64_t>(total)} : Scalar{.real = total};
    });
  }

  void fold_scalars(const Instruction& reduce) const {
    const Register& terms = reduce.operands[0];
    const Op combiner = reduce.expr->combiner;
    for (int64_t row = 0; row < block_.rows; ++row) {
      Scalar& total = scalars(reduce.result)[row] = reduce.identity;
      const int64_t first = row * block_.columns;
      std::array<Scalar, 32> partial;
      partial.fill(total);
      for (int64_t done = 0; done < block_.columns; done += std::ssize(partial))
        accumulate(combiner, terms.dtype, scalars(terms) + first + done, partial.data(),
                   std::min(std::ssize(partial), block_.columns - done));
      for (int64_t half = std::ssize(partial) / 2; half > 0; half /= 2)
        accumulate(combiner, terms.dtype, partial.data() + half, partial.data(), half);
      total = partial[0];
      round_totals(terms.dtype, &total, 1);
    }
  }

  void loop(const Instruction& reduce) {
    const Register& result = reduce.result;
    const Register& term = reduce.operands[2];
    const int64_t count = count_of(result);
    if (result.form == Form::Float)
      fill(floats(result), count, static_cast<float>(reduce.identity.real));
    else
      std::fill_n(scalars(result), count, reduce.identity);

    for (int64_t turn = 0, turns = scalars(reduce.operands[1])->integer; turn < turns; ++turn) {
      std::fill_n(scalars(reduce.operands[0]), block_.rows, Scalar{turn});
      execute(reduce.body);
      if (result.form == Form::Float)
        reduce.function(floats(term), floats(result), nullptr, floats(result), count);
      else if (term.form == Form::Float)
        call_.kernels.add_widened(floats(term), &scalars(result)->real, count);
      else
        accumulate(reduce.expr->combiner, term.dtype, scalars(term), scalars(result), count);
    }
    if (result.form != Form::Float) round_totals(result.dtype, scalars(result), count);
  }

  void total(const Instruction& sum) const {
    const int64_t columns = block_.columns;
    float* const term = floats(sum.operands[4]);
    for (int64_t row = 0; row < block_.rows; ++row) {
      const auto operand = [&](size_t i) { return scalars(sum.operands[i])[row].integer; };
      const int64_t step = operand(1);
      const int64_t turns = operand(3);
      const std::span totals(scalars(sum.result) + row * columns, columns);
      std::ranges::fill(totals, Scalar{.real = 0});
      for (int64_t turn = 0, first = operand(0) + block_.first_column * step; turn < turns;
           ++turn, first += operand(2)) {
        read_run(term, sum.expr.dtype(), call_.inputs[sum.expr->slot], first, step);
        call_.kernels.add_widened(term, &totals.data()->real, columns);
      }
      for (Scalar& each : totals)
        each.real =
            static_cast<float>((each.real + static_cast<double>(turns) * sum.widening.shift) * sum.widening.scale);
    }
  }

  void store() const {
    const Register& value = program_.value;
    const int64_t columns = value.form == Form::Row ? 1 : block_.columns;
    for (int64_t row = 0; row < block_.rows; ++row) {
      const int64_t step = scalars(program_.step)[row].integer;
      const int64_t first = scalars(program_.position)[row].integer + block_.first_column * step;
      if (value.form != Form::Float)
        write_scalars(value.dtype, call_.output, first, step, scalars(value) + row * columns, columns);
      else if (value.dtype != DType::Float32)
        write_run(value.dtype, first, step, floats(value) + row * columns);
      else
        row += store_floats(row, first, step) - 1;
    }
  }

  /// Stores as many rows as one call can, and returns their number.
  int64_t store_floats(int64_t row, int64_t first, int64_t step) const {
    float* const to = reinterpret_cast<float*>(call_.output) + first;
    const float* const from = floats(program_.value) + row * block_.columns;
    const auto [rows, pitch] = even_rows(row, program_.position, program_.step);
    if (step == 1)
      call_.kernels.copy_rows(to, pitch, from, block_.columns, rows, block_.columns);
    else if (pitch == 1)
      call_.kernels.gather_rows(to, step, from, 1, block_.columns, block_.columns, rows);
    else
      for (int64_t i = 0; i < rows; ++i) write_run(DType::Float32, first + i * pitch, step, from + i * block_.columns);
    return rows;
  }

  const Program& program_;
  const Call& call_;
  int64_t row_size_;  ///< Of a register in Row form...
  int64_t size_;      ///< ...and in the others.
  float* floats_;
  Scalar* rows_;
  Scalar* wides_;
  std::span<Scalar> extents_;  ///< Of the rows' axes.
  Scalar* index_;              ///< The next row's.
  Rectangle block_{};
  const float* argument_ = nullptr;
  int64_t argument_pitch_ = 0;
};

void run_strips(const Program& program, const Call& call, const Rectangle& part, const float* argument,
                int64_t argument_pitch, float* replaced) {
  // A transposing block is as high as a line of the cache is long, so that it uses all of each line that it reads.
  constexpr int64_t kLineFloats = 16;
  const int64_t height = program.transposes ? std::clamp<int64_t>(part.rows, 1, kLineFloats) : 1;
  const int64_t columns = program.whole_rows ? part.columns : std::min(part.columns, kBlockElements / height);
  const int64_t rows = std::clamp<int64_t>(kBlockElements / std::max<int64_t>(columns, 1), 1, kMostRows);
  std::optional<FlushDenormals> flushing;
  if (program.flushes_denormals) flushing.emplace();
  Machine machine(program, call, rows, columns);
  int64_t done = 0;
  do {
    machine.run({part.first_row, part.rows, part.first_column + done, std::min(columns, part.columns - done)},
                argument != nullptr ? argument + done : nullptr, argument_pitch, replaced);
    done += columns;
  } while (done < part.columns);
}

}  // namespace

void run(const Program& program, const Call& call, const Rectangle& part, const float* argument,
         int64_t argument_pitch) {
  run_strips(program, call, part, argument, argument_pitch, nullptr);
}

void run_in_place(const Program& program, const Call& call, const Rectangle& part, float* rows, int64_t pitch) {
  run_strips(program, call, part, rows, pitch, rows);
}

}  // namespace eaves::cpu
