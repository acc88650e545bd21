// What follows from the type in which the tensor cores take a layer's input.
//
// It follows the generated Element, which is float for TF32. With u8 and i8 the weights are i8, and otherwise Elements
// too.

constexpr bool kTf32 = sizeof(Element) == 4, kBf16 = Same<Element, BFloat>::kHolds, kEightBits = sizeof(Element) == 1;

template <class T>
struct SumOf {
  using Type = float;
};
template <>
struct SumOf<u8> {
  using Type = int;
};
template <>
struct SumOf<i8> {
  using Type = int;
};

using Sum = SumOf<Element>::Type;
