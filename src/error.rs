use std::borrow::Cow;
use std::fmt::Display;

/// What every call returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The message names the argument, the rule and the value.
///
/// One that a recording's `finish` found in the data also names the call. That plays no part when errors are compared.
#[derive(Clone, Debug, Eq, thiserror::Error)]
#[error("{message}{}", .call.map(|(op, nth)| format!(" (in the recording's call {nth} of {op})")).unwrap_or_default())]
pub struct Error {
    kind: ErrorKind,
    message: Cow<'static, str>,
    call: Option<NthCall>,
}

/// A method of a recording, and which of that method's calls it was, from 1.
pub(crate) type NthCall = (&'static str, usize);

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.message == other.message
    }
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An input or option breaks a rule of the op.
    InvalidInput,
    /// The call is past a size limit of the op or of the device.
    TooLarge,
    /// No adapter can run compute shaders. The message says what to install.
    NoAdapter,
    /// The device, or the host, ran out of memory.
    OutOfMemory,
    /// The device or its driver failed.
    Device,
    /// A case file could not be read or written.
    File,
    /// The caller asked for the work to stop.
    #[doc(hidden)]
    Interrupted,
}

impl Error {
    /// It takes no memory to make.
    pub(crate) const NO_HOST_MEMORY: Self =
        Self { kind: ErrorKind::OutOfMemory, message: Cow::Borrowed("the host is out of memory"), call: None };

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string().into(), call: None }
    }

    pub(crate) fn found_in(self, call: Option<NthCall>) -> Self {
        Self { call, ..self }
    }

    /// The broad cause, for callers that react to some failures and not to others.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// An [`ErrorKind::InvalidInput`] error with a formatted message.
macro_rules! invalid {
    ($($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::InvalidInput, format_args!($($message)+))
    };
}

/// Returns an [`ErrorKind::InvalidInput`] error unless the rule holds.
macro_rules! require {
    ($rule:expr, $($message:tt)+) => {
        if !$rule {
            return Err($crate::error::invalid!($($message)+));
        }
    };
}

pub(crate) use {invalid, require};

/// The most elements in one output of an op.
const MAX_OUTPUT_ELEMENTS: usize = i32::MAX as usize;

/// Refuses an amount above its limit. `what` names the argument and the thing counted.
pub(crate) fn within_limit(what: impl Display, amount: usize, limit: usize) -> Result<()> {
    if amount > limit {
        return Err(Error::new(ErrorKind::TooLarge, format_args!("{what} is {amount}, past the limit of {limit}")));
    }
    Ok(())
}

/// Refuses an output that is too large to make. `cause` names the arguments that set its shape.
pub(crate) fn output_within_limit(cause: &str, shape: &[usize]) -> Result<()> {
    // An empty axis counts as 1: the strides of the other axes must still be in range.
    let elements = shape.iter().fold(1, |product: usize, &size| product.saturating_mul(size.max(1)));
    within_limit(format_args!("the size of the {shape:?} output for {cause}"), elements, MAX_OUTPUT_ELEMENTS)
}
