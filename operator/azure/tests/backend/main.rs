//! The backend against `fake-arm`, over HTTPS on loopback.

mod access;
mod cloud;
mod deletion;
mod entities;
mod gate;
mod namespaces;
mod rules;
mod transport;
