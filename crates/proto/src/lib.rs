//! The messages and services that nodes speak to each other, generated from `proto/`.
#![forbid(unsafe_code)]

#[allow(clippy::large_enum_variant, reason = "generated code")]
pub mod v1 {
    tonic::include_proto!("tollgate.v1");
}
