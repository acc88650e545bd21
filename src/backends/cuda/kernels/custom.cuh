// Follows a custom operator's source. These stand for its arguments in a call that is compiled but never made, so that
// a kernel with the wrong parameters is an error, and not a wrong answer.
namespace eaves_given {

template <bool kHolds>
struct Provided;
template <>
struct Provided<true> {
  using That = void;
};

template <class T>
struct Kind {
  static constexpr bool kIsInteger = T(0.5) == T(0);
};

/// To elements that CUDA has no plain type for, such as float16: any type of their size will do.
template <int kBytes>
struct PointerToBytes {
  template <class T, class = typename Provided<sizeof(T) == kBytes>::That>
  operator T*() const;
};

struct Integer {
  template <class T, class = typename Provided<Kind<T>::kIsInteger>::That>
  operator T() const;
};

struct Float {
  template <class T, class = typename Provided<!Kind<T>::kIsInteger && sizeof(T) == 4>::That>
  operator T() const;
};

template <class T>
T value();

}  // namespace eaves_given

/// Takes the kernel's place where its grid is empty.
extern "C" __global__ void eaves_idle() {}
