//! Measures a broker with 1 KiB durable messages that are sent, received under lock and completed.
//!
//! `throughput FOLDER` runs Busway's broker, with its data in a new folder there. `throughput ADDRESS QUEUE PID`
//! drives a RabbitMQ. `tests/bench/broker.sh` runs both in turn.

#[path = "../tests/broker/wire.rs"]
mod wire;

use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use busway_broker::{Broker, Config, random_credential};
use busway_model::{
    Change, Entity, EntityId, Grant, GrantId, Name, NamespaceSettings, ObservedGrant, Principal, Role, Scope, Tier,
};
use wire::{ACCEPTED, DISPOSITION, TRANSFER, Wire};

const BODY_BYTES: usize = 1024;
const IN_FLIGHT: u32 = 1_000;
const PIPELINED_MESSAGES: u32 = 1_000_000;
const SINGLE_MESSAGES: u32 = 5_000;
const QUEUE: &str = "load";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [folder] => measure_busway(folder),
        [address, queue, pid] => {
            let address = address.parse()?;
            let wires = [false, true].map(|receives| Wire::open(address).attach(&format!("/queues/{queue}"), receives));
            measure(wires, Completion::Unconfirmed, pid);
            Ok(())
        }
        _ => Err("usage: throughput FOLDER, or throughput ADDRESS QUEUE PID".into()),
    }
}

/// Busway answers a completion once it is on disk, as Service Bus does. RabbitMQ has no such answer.
#[derive(Clone, Copy, PartialEq)]
enum Completion {
    Confirmed,
    Unconfirmed,
}

impl Completion {
    fn send(self, receiver: &mut Wire, id: u32) {
        match self {
            Self::Confirmed => receiver.dispose(id, ACCEPTED, |_| {}),
            Self::Unconfirmed => receiver.settle(id),
        }
    }
}

fn measure_busway(folder: &str) -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir_in(folder)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let admin_token = random_credential();
    let (data_dir, listen) = (folder.path().into(), vec!["127.0.0.1:0".parse()?]);
    let started = Instant::now();
    let config = Config { data_dir, listen, tls: None, plaintext: true, admin_token: admin_token.clone() };
    let broker = runtime.block_on(Broker::start(config))?;
    let address = broker.addresses()[0];
    let token = provision(address, admin_token.expose())?;
    let wires = [false, true].map(|receives| Wire::connect(address, &token, QUEUE).attach(QUEUE, receives));
    println!("ready in {:.0?}, with {} resident", started.elapsed(), resident_memory().unwrap_or_default());
    measure(wires, Completion::Confirmed, "self");
    runtime.block_on(broker.shutdown());
    Ok(())
}

fn measure([mut sender, mut receiver]: [Wire; 2], completion: Completion, broker_pid: &str) {
    sender.expect(wire::FLOW);
    let mut latencies = one_at_a_time(&mut sender, &mut receiver, completion);
    latencies.sort();
    let [median, p99] = [50, 99].map(|percent| latencies[latencies.len() * percent / 100]);
    println!("  from send to receive: median {}µs, p99 {}µs", median.as_micros(), p99.as_micros());

    let (started, cpu_before) = (Instant::now(), cpu_time(broker_pid));
    let generator_cpu = std::thread::scope(|threads| {
        let sending = threads.spawn(|| send_all(&mut sender));
        let receiving = threads.spawn(|| receive_all(&mut receiver, completion));
        Some(sending.join().expect("every send is accepted")? + receiving.join().expect("every message arrives")?)
    });
    report("1,000 in flight", PIPELINED_MESSAGES, started);
    if let (Some(before), Some(after), Some(generator)) = (cpu_before, cpu_time(broker_pid), generator_cpu) {
        let broker = after - before - if broker_pid == "self" { generator } else { Duration::ZERO };
        let [broker, generator] = [broker, generator].map(|time| time / PIPELINED_MESSAGES);
        println!("  CPU a message: broker {broker:.1?}, generator {generator:.1?}");
    }
}

/// Makes the queue and a key, and returns a token.
fn provision(address: SocketAddr, admin_token: &str) -> Result<String, Box<dyn std::error::Error>> {
    let namespace = NamespaceSettings::of(Tier::Standard);
    let id = GrantId { scope: Scope::Namespace, principal: Principal::Key(Name::new("load")) };
    for change in [
        Change::PutNamespace(namespace),
        Change::PutEntity(Box::new(Entity::new(EntityId::Queue(Name::new(QUEUE)), &namespace))),
        Change::PutGrant(Grant { id: id.clone(), roles: [Role::Owner].into_iter().collect(), principal_type: None }),
    ] {
        let change = serde_json::to_string(&change)?;
        assert_eq!(wire::http(TcpStream::connect(address)?, "POST /busway/v1/changes", admin_token, &change).0, 204);
    }
    let (_, grant) =
        wire::http(TcpStream::connect(address)?, "POST /busway/v1/grant", admin_token, &serde_json::to_string(&id)?);
    let key = serde_json::from_str::<ObservedGrant>(&grant)?.key.ok_or("the broker gave no key")?;
    Ok(wire::sas_token(QUEUE, "load", key.expose(), 3600))
}

/// A body that does not compress, and that differs from number to number.
fn body(number: u32) -> [u8; BODY_BYTES] {
    let mut body = [0; BODY_BYTES];
    let mut state = u64::from(number);
    for word in body.chunks_exact_mut(8) {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        word.copy_from_slice(&(state ^ state >> 32).to_le_bytes());
    }
    body
}

/// How many deliveries a disposition accepts.
fn accepted(frame: &wire::Frame<'_>) -> u32 {
    assert_eq!(frame.outcome(), (ACCEPTED, None));
    frame.fields[2].uint().map_or(1, |last| last - frame.number(1) + 1)
}

fn one_at_a_time(sender: &mut Wire, receiver: &mut Wire, completion: Completion) -> Vec<Duration> {
    receiver.credit(SINGLE_MESSAGES, false);
    receiver.flush();
    let started = Instant::now();
    let round = |number| {
        let sent = Instant::now();
        sender.send(&wire::data_message(&body(number)));
        sender.flush();
        let frame = receiver.expect(TRANSFER);
        let (latency, id) = (sent.elapsed(), frame.number(1));
        assert!(frame.data() == body(number), "message {number} is lost, out of order or changed");
        completion.send(receiver, id);
        receiver.flush();
        if completion == Completion::Confirmed {
            accepted(&receiver.expect(DISPOSITION));
        }
        accepted(&sender.expect(DISPOSITION));
        latency
    };
    let latencies = (0..SINGLE_MESSAGES).map(round).collect();
    report("one at a time", SINGLE_MESSAGES, started);
    latencies
}

fn send_all(sender: &mut Wire) -> Option<Duration> {
    let (mut sent, mut confirmed) = (0, 0);
    while confirmed < PIPELINED_MESSAGES {
        while sent < PIPELINED_MESSAGES.min(confirmed + IN_FLIGHT) {
            sender.send(&wire::data_message(&body(sent)));
            sent += 1;
        }
        confirmed += accepted(&sender.expect(DISPOSITION));
    }
    cpu_time("thread-self")
}

fn receive_all(receiver: &mut Wire, completion: Completion) -> Option<Duration> {
    let (mut received, mut completed) = (0, 0);
    while completed < PIPELINED_MESSAGES {
        if receiver.would_wait() {
            receiver.credit(IN_FLIGHT, false);
        }
        let frame = receiver.read();
        match frame.code {
            TRANSFER => {
                assert!(frame.data() == body(received), "message {received} is lost, out of order or changed");
                let id = frame.number(1);
                completion.send(receiver, id);
                received += 1;
                completed += u32::from(completion == Completion::Unconfirmed);
            }
            DISPOSITION => completed += accepted(&frame),
            _ => {}
        }
    }
    cpu_time("thread-self")
}

fn report(what: &str, messages: u32, started: Instant) {
    println!("{what}: {:.0} messages a second", f64::from(messages) / started.elapsed().as_secs_f64());
}

/// User and system time of the process or the thread, on Linux.
fn cpu_time(whose: &str) -> Option<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{whose}/stat")).ok()?;
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<u64>().ok());
    Some(Duration::from_millis(ticks.sum::<Option<u64>>()? * 10))
}

fn resident_memory() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.trim().to_owned())
}
