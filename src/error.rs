//! The one error type.

use std::fmt::{self, Display};
use std::io;

/// A result whose error is ready to show to the user.
pub type Result<T> = std::result::Result<T, Error>;

/// What an error means for the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Bad data or failed I/O.
    Data,
    /// A bad command line.
    Usage,
    /// The reader of our output went away.
    ClosedPipe,
    /// Another command of the same plan failed, and has said why.
    Explained,
}

/// A message and its kind.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: Kind,
    message: String,
}

impl Error {
    pub fn data(message: impl Display) -> Self {
        Self { kind: Kind::Data, message: message.to_string() }
    }

    pub fn usage(message: impl Display) -> Self {
        Self { kind: Kind::Usage, message: message.to_string() }
    }

    pub fn explained() -> Self {
        Self { kind: Kind::Explained, message: String::new() }
    }

    /// Puts `place` (a file, a line, a shard) in front of the message.
    pub fn at(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// Makes a closed pipe a failure, for runs that had more to do than print.
    pub fn loud(self) -> Self {
        match self.kind {
            Kind::ClosedPipe => Self { kind: Kind::Data, ..self },
            _ => self,
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::BrokenPipe => Kind::ClosedPipe,
            _ => Kind::Data,
        };
        Self { kind, message: error.to_string() }
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(error: rustix::io::Errno) -> Self {
        io::Error::from(error).into()
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::data(error)
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::data("out of memory")
    }
}

/// Adds the place where something failed.
pub trait Context<T> {
    fn at(self, place: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for std::result::Result<T, E> {
    fn at(self, place: impl Display) -> Result<T> {
        self.map_err(|error| error.into().at(place))
    }
}

/// Returns a data error with a formatted message.
macro_rules! fail {
    ($($message:tt)*) => { return Err($crate::error::Error::data(format_args!($($message)*))) };
}

/// Returns a usage error with a formatted message.
macro_rules! misuse {
    ($($message:tt)*) => { return Err($crate::error::Error::usage(format_args!($($message)*))) };
}

pub(crate) use {fail, misuse};
