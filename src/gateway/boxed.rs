//! Putting a large future on the heap without copying it.

use std::pin::Pin;

/// `Box::pin` makes its future on the stack and copies all of it, though little of a new future is filled in. With
/// the room allocated first, the compiler writes just that little.
pub fn boxed<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::into_pin(Box::write(Box::new_uninit(), make()))
}
