// Diagonals and bands of matrices.
#include "formats/tensorflow/lowering/call.h"

namespace eaves::tensorflow {
namespace {

/// How far above the main one a diagonal lies. Only later versions have that input.
int64_t offset_of(const Call& call, size_t position) {
  if (call.count() <= position) return 0;
  const Dims band = call.constants(position);
  if (band.empty() || band.front() != band.back()) fail(ErrorKind::Unsupported, "it can take only one diagonal");
  return std::clamp(band.front(), -kMaxSize, kMaxSize);
}

/// The element of a matrix at `i`: from `diagonal` if it lies on that, and otherwise `elsewhere`.
Expr with_diagonal(Reader& at, const Index& i, Value* diagonal, int64_t offset, const Expr& elsewhere) {
  const Expr& row = i[i.size() - 2];
  const Expr is_on = equal(i.back() - row, offset);
  const Index place = joined({part(i, 0, std::ssize(i) - 2), {offset < 0 ? i.back() : row}});
  return select(is_on, at(diagonal, place, is_on), elsewhere);
}

Results lower_diag(const Call& call) {
  Value* input = call.input(0, 1);
  const int64_t rank = input->rank();
  return {ops::indexed(call.graph(), joined({input->shape(), input->shape()}), [&](Reader& at, const Index& i) {
    Expr is_on = Expr::boolean(true);
    for (int64_t axis = 0; axis < rank; ++axis) is_on = is_on & equal(i[axis], i[axis + rank]);
    return at(input, part(i, 0, rank), is_on);
  })};
}

Results lower_diag_part(const Call& call) {
  Value* input = call.input(0, 2);
  return {ops::indexed(call.graph(), part(input->shape(), 0, input->rank() / 2),
                       [&](Reader& at, const Index& i) { return at(input, joined({i, i})); })};
}

/// A size of -1 is the least that holds the diagonal, or that of a square if both are.
Results lower_matrix_diag(const Call& call) {
  Value* diagonal = call.input(0, 1);
  const int64_t offset = offset_of(call, 1);
  const bool is_first_version = call.count() == 1;
  const Expr rows = is_first_version ? -1 : call.size(2);
  const Expr columns = is_first_version ? -1 : call.size(3);
  const auto size = [&](const Expr& given, int64_t skipped) {
    const Expr margin = select(less(max(rows, columns), 0), std::abs(offset), std::max<int64_t>(skipped, 0));
    return select(less(given, 0), diagonal->shape().back() + margin, given);
  };
  const Shape shape =
      joined({part(diagonal->shape(), 0, diagonal->rank() - 1), {size(rows, -offset), size(columns, offset)}});
  return {ops::indexed(call.graph(), shape, [&](Reader& at, const Index& i) {
    return with_diagonal(at, i, diagonal, offset, is_first_version ? 0 : at(call.input(4, 0, 0), {}));
  })};
}

Results lower_matrix_diag_part(const Call& call) {
  Value* input = call.input(0, 2);
  const int64_t batch = input->rank() - 2;
  const Expr down = max(-offset_of(call, 1), 0);
  const Expr across = max(offset_of(call, 1), 0);
  const Expr length = min(input->shape()[batch] - down, input->shape().back() - across);
  return {
      ops::indexed(call.graph(), joined({part(input->shape(), 0, batch), {length}}), [&](Reader& at, const Index& i) {
        return at(input, joined({part(i, 0, batch), {i.back() + down, i.back() + across}}));
      })};
}

Results lower_set_diag(const Call& call) {
  Value* input = call.input(0, 2);
  return {ops::indexed(call.graph(), input->shape(), [&](Reader& at, const Index& i) {
    return with_diagonal(at, i, call.input(1), offset_of(call, 2), at(input, i));
  })};
}

Results lower_band_part(const Call& call) {
  Value* input = call.input(0, 2);
  return {ops::indexed(call.graph(), input->shape(), [&](Reader& at, const Index& i) {
    const auto within = [&](size_t position, const Expr& distance) {
      const Expr width = cast(DType::Int64, at(call.input(position, 0, 0), {}));
      return less(width, 0) | less_equal(distance, width);
    };
    const Expr below = i[i.size() - 2] - i.back();
    return select(within(1, below) & within(2, -below), at(input, i), 0);
  })};
}

}  // namespace

std::vector<Operator> diagonal_operators() {
  return {
      {"Diag", lower_diag},
      {"DiagPart", lower_diag_part},
      {"MatrixBandPart", lower_band_part},
      {"MatrixDiag MatrixDiagV2 MatrixDiagV3", lower_matrix_diag},
      {"MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3", lower_matrix_diag_part},
      {"MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3", lower_set_diag},
  };
}

}  // namespace eaves::tensorflow
