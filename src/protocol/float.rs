//! The wire's one floating-point type.

use std::fmt;

/// A `float64` as its bits, so that the messages that hold one can be compared exactly.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Float(pub(super) i64);

impl From<f64> for Float {
    fn from(value: f64) -> Self {
        Self(value.to_bits().cast_signed())
    }
}

impl From<Float> for f64 {
    fn from(value: Float) -> Self {
        Self::from_bits(value.0.cast_unsigned())
    }
}

impl fmt::Debug for Float {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        f64::from(*self).fmt(formatter)
    }
}
