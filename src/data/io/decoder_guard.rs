//! Turns the errors and panics of a third-party decoder into [`DataError::Damaged`].

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::data::table::DataError;

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Calls `decode`. The decoders report some damage by an error and some by a panic; such a panic is
/// caught, and hidden from the panic hook, which still sees every other one.
pub fn run_decoder<T, E: ToString>(
    origin: &str,
    decode: impl FnOnce() -> Result<T, E>,
) -> Result<T, DataError> {
    static INSTALL_HOOK: Once = Once::new();
    INSTALL_HOOK.call_once(|| {
        let previous_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_DECODING.get() {
                previous_hook(info);
            }
        }));
    });
    let was_decoding = IS_DECODING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(was_decoding);
    result
        .map_err(|_| DataError::from_corrupt_data(origin, "its content cannot be decoded"))?
        .map_err(|error| DataError::from_corrupt_data(origin, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panic_becomes_an_error() {
        let result = run_decoder("f", || -> Result<(), String> { panic!("index out of bounds") });
        assert!(matches!(result, Err(DataError::Damaged { .. })));
    }
}
