//! The record of ARM calls, in memory and in `calls.jsonl`.

use std::fs::File;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

/// One ARM call. Token requests and the control route are not recorded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub method: String,
    /// The path and query, as sent.
    pub url: String,
    pub status: u16,
}

pub(crate) struct CallLog {
    pub calls: Vec<Call>,
    pub file: Option<File>,
}

impl CallLog {
    pub fn record(&mut self, call: Call) -> io::Result<()> {
        if let Some(file) = &mut self.file {
            // One write per line, so that a reader never sees half of one.
            file.write_all(format!("{}\n", serde_json::to_string(&call)?).as_bytes())?;
        }
        self.calls.push(call);
        Ok(())
    }
}
