//! All that reaches the terminal. Results go to stdout, and everything else to stderr.

mod escape;
mod progress;
mod table;

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};
use serde_json::Value;

pub use progress::{Interrupted, bar, interruption, waiting};
pub use table::{Column, cell};

/// Whether stdout still has a reader. A command goes on without one, unless it only prints.
#[derive(PartialEq)]
pub enum Reader {
    Listening,
    Gone,
}

/// Writes `text` as it is.
pub fn write(text: &str) -> Result<Reader> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Reader::Gone),
        written => written.map(|()| Reader::Listening).context("cannot write the output"),
    }
}

/// Writes what a tool or an export produced: exactly for a program, harmlessly for a terminal.
pub fn pass_on(text: &str) -> Result<Reader> {
    if io::stdout().is_terminal() { write(&escape::lines(text)) } else { write(text) }
}

pub fn line(text: impl Display) -> Result<Reader> {
    write(&(escape::lines(&text.to_string()) + "\n"))
}

pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escape::lines(&text.to_string()));
}

pub fn json(value: &Value) -> Result<()> {
    write(&escape::json(&format!("{value:#}\n"))).map(drop)
}

/// Prints replies for people, or as JSON.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn table(self, items: Vec<Value>, columns: &[Column]) -> Result<()> {
        if self.json {
            return json(&items.into());
        }
        line(table::rows(&items, columns)).map(drop)
    }

    /// The next items of a stream, a line for each.
    pub fn rows(self, items: &[Value], columns: &[Column]) -> Result<Reader> {
        let row = |item: &Value| match self.json {
            true => escape::json(&format!("{item}\n")),
            false => table::cells(item, columns).collect::<Vec<_>>().join("  ") + "\n",
        };
        write(&items.iter().map(row).collect::<String>())
    }

    pub fn record(self, record: &Value) -> Result<()> {
        if self.json { json(record) } else { line(table::fields(record)).map(drop) }
    }

    /// The end of a change: `reply` for a script, and `summary` for a person.
    pub fn done(self, reply: &Value, summary: impl Display) -> Result<()> {
        if self.json { json(reply) } else { line(summary).map(drop) }
    }
}
