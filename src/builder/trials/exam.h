#pragma once

#include "builder/selection/option.h"
#include "builder/trials/oracle.h"
#include "builder/trials/random_input.h"

namespace eaves::builder {

enum class Coverage {
  Samples,  ///< About a hundred elements of each output, edges included.
  Whole,    ///< Every element, and every byte around them.
};

/// Random inputs for a match, the answers that they should give, and the rules for judging a kernel's.
class Exam {
 public:
  Exam(const Option& option, Bindings sizes, Coverage coverage);

  const Bindings& sizes() const { return sizes_; }
  /// For each of the match's inputs that is not constant.
  const std::vector<RandomInput>& inputs() const { return inputs_; }
  /// The row-major positions at which an output is judged.
  const std::vector<int64_t>& positions(size_t output) const { return answers_[output].positions; }
  /// Whether a kernel may rightly report a fault: the match takes indices from data, or these sizes do not fit it.
  bool may_fault() const { return may_fault_; }

  /// Describes the worst wrong one of an output's elements at positions(), if there is one.
  std::optional<std::string> judge(size_t output, std::span<const Scalar> actual);

 private:
  struct Answer {
    std::vector<int64_t> positions;
    std::vector<Scalar> expected;
    double typical = 0;  ///< The root of their mean square.
  };

  bool solve(const Domain& domain);
  bool is_informative() const;
  ops::ElementSource leaf(const Value& value) const;
  ops::ElementSource shaken(const Value& value, int trial) const;
  const std::vector<Oracle>& second_opinions();

  double tolerance(size_t output, double expected) const;
  double error_in_tolerances(size_t output, Scalar expected, Scalar actual) const;
  bool is_excused(size_t output, std::span<const Scalar> opinions, Scalar actual) const;
  DType stored_type(size_t output) const { return option_.site->view(option_.match.outputs[output]).dtype; }

  const Option& option_;
  Bindings sizes_;
  Coverage coverage_;
  Graph graph_;
  double precision_;  ///< The relative error that a right kernel stays within.
  bool may_fault_ = false;
  std::vector<RandomInput> inputs_;
  std::vector<Answer> answers_;
  std::vector<Oracle> second_opinions_;
};

}  // namespace eaves::builder
