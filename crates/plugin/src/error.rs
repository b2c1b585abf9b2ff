//! Why an upload is not a plugin.

use bytesize::ByteSize;
use tollgate_tool::Failure;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PluginError {
    #[error("{what} is too large: the limit is {}", ByteSize(*.limit as u64))]
    TooLarge { what: &'static str, limit: usize },
    #[error("{0} is neither a WebAssembly component nor a .npack (a gzipped tar archive)")]
    UnknownFormat(&'static str),
    #[error(
        "this is a core WebAssembly module, not a component; build it for wasm32-wasip2, or wrap it \
         with `wasm-tools component new`"
    )]
    CoreModule,
    #[error("the .npack archive is broken: {0}")]
    Archive(String),
    /// One of the text files of a `.npack`.
    #[error("{file} is not valid: {cause}")]
    File { file: &'static str, cause: String },
    #[error("the component is not valid: {0}")]
    Component(String),
    #[error("a plugin can import only WASI 0.2, and {0}")]
    Import(String),
    #[error(
        "the component starts with {} of memory, and its limit is {}; raise \
         resources.limits.memory in noorle.yaml",
        ByteSize(*.needs), ByteSize(*.limit)
    )]
    Memory { needs: u64, limit: u64 },
    #[error("the component exports no function that can be a tool{0}")]
    NoTools(String),
    /// Nothing is known to be wrong with the upload.
    #[error("the plugin could not be loaded: {0}")]
    Unavailable(String),
}

impl PluginError {
    /// Whether the same bytes would fail again.
    pub fn is_callers_fault(&self) -> bool {
        !matches!(self, Self::Unavailable(_))
    }

    pub(crate) fn file(file: &'static str, cause: impl ToString) -> Self {
        Self::File { file, cause: cause.to_string() }
    }

    pub(crate) fn unavailable(cause: impl std::fmt::Display) -> Self {
        Self::Unavailable(format!("{cause:#}"))
    }
}

impl From<PluginError> for Failure {
    fn from(error: PluginError) -> Self {
        Self::broke("plugin_unavailable", error)
    }
}
