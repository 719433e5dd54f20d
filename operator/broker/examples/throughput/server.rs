//! The broker under trial: Busway, started here, or a RabbitMQ that runs already.

use std::error::Error;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde::Deserialize;

use crate::load::Completion;
use crate::process::{Process, cpu_time_of_family};
use crate::wire::{self, Wire};
use crate::workload::{Route, Workload};

pub trait Stream: Read + Write + Send {}
impl<S: Read + Write + Send> Stream for S {}

pub type Connection = Wire<Box<dyn Stream>>;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Choice {
    /// `database` is the process id of the PostgreSQL that BUSWAY_BENCH_POSTGRES leads to.
    Busway { program: String, folder: String, database: Option<u32> },
    /// `started` is in Unix seconds.
    RabbitMq { address: SocketAddr, process: u32, started: f64, authority: PathBuf },
}

pub struct Server {
    pub routes: Vec<Route>,
    pub started: SystemTime,
    /// The broker, and then its database.
    pub processes: Vec<u32>,
    address: SocketAddr,
    tls: Option<Arc<ClientConfig>>,
    busway: Option<Process>,
}

fn trusting(authority: &Path) -> Result<Arc<ClientConfig>, Box<dyn Error>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(authority)?)?;
    let builder = ClientConfig::builder_with_provider(busway_broker::crypto_provider().into());
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth().into())
}

impl Server {
    pub fn set_up(choice: &Choice, workload: Workload, count: u32, tls: bool) -> Result<Self, Box<dyn Error>> {
        Ok(match choice {
            Choice::Busway { program, folder, database } => {
                let process = Process::start(program, folder)?;
                workload.entities(count).into_iter().for_each(|entity| process.admin.put(entity));
                Self {
                    routes: workload.routes(count),
                    started: process.first_started,
                    processes: [process.id()].into_iter().chain(*database).collect(),
                    address: process.admin.address,
                    tls: tls.then(|| trusting(&process.authority_file())).transpose()?,
                    busway: Some(process),
                }
            }
            Choice::RabbitMq { address, process, started, authority } => Self {
                routes: workload.routes_in_rabbitmq(count).ok_or("RabbitMQ has no such feature")?,
                started: SystemTime::UNIX_EPOCH + Duration::from_secs_f64(*started),
                processes: vec![*process],
                address: *address,
                tls: tls.then(|| trusting(authority)).transpose()?,
                busway: None,
            },
        })
    }

    pub fn connect(&self, completion: Completion) -> Connection {
        let socket = wire::socket(self.address);
        let stream: Box<dyn Stream> = match &self.tls {
            Some(config) => {
                let connection = ClientConnection::new(config.clone(), "localhost".try_into().unwrap()).unwrap();
                Box::new(StreamOwned::new(connection, socket))
            }
            None => Box::new(socket),
        };
        let mut wire = Wire::over(stream, "ANONYMOUS");
        if let Some(busway) = &self.busway {
            wire = wire.authorize(&busway.admin.token, "");
        }
        wire.settles_second = completion == Completion::Confirmed;
        wire
    }

    /// Waits up to a second for work that the broker has put off, so that this counts too.
    pub fn cpu_time_at_rest(&self) -> Duration {
        let spent = || self.processes.iter().copied().map(cpu_time_of_family).sum();
        let mut before = spent();
        for _ in 0..20 {
            std::thread::sleep(Duration::from_millis(50));
            if std::mem::replace(&mut before, spent()) == before {
                break;
            }
        }
        before
    }

    /// Completions that get no answer could have been dropped unseen. Only Busway is asked.
    pub fn assert_empty(&self) {
        let Some(busway) = &self.busway else { return };
        for source in self.routes.iter().flat_map(|route| &route.from) {
            let counts = busway.admin.counts(source);
            assert!(counts.is_empty(), "{source} still holds {counts}");
        }
    }
}
