//! Upstream MCP servers and REST APIs as tools. A request that can have an effect is sent at most
//! once, and a failure says whether it can have left.
#![forbid(unsafe_code)]

mod connector;
mod definition;
mod endpoint;
mod inspection;
mod launch;
mod mcp;
mod oauth;
mod rest;
mod scrub;
mod token;

pub use connector::Connector;
pub use definition::{
    Auth, AuthorizationCode, Command, Definition, InvalidDefinition, McpDefinition,
    OpenApiDefinition, Protocol, Secret, StdioDefinition,
};
pub use inspection::{Inspection, Offers};
pub use launch::{Launcher, Owner, Process};
pub use token::{IssuedToken, TOKEN_TIMEOUT, TokenError, request_token};
