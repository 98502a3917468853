//! Errors with a code that Lua can branch on.

use std::io::{self, ErrorKind};

use panto_base::jobs::Sender;

#[derive(Debug)]
pub struct Error {
    pub code: &'static str,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(code: &'static str, message: impl ToString) -> Error {
        Error { code, message: message.to_string() }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        let code = if error.kind() == ErrorKind::NotFound { "not_found" } else { "io" };
        Error::new(code, error.to_string().split(" (os error").next().unwrap_or_default())
    }
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Error {
        Error::new("io", error.message())
    }
}

/// Fails once Lua has closed the job.
pub fn check_cancelled(sender: &Sender) -> Result<()> {
    if sender.is_closed() { Err(Error::new("cancelled", "cancelled")) } else { Ok(()) }
}
