//! Many clients, each with a connection of its own and one durable write in flight.
//!
//! Both protocols are spoken directly, so that the driver takes little of the processor from the servers.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

/// About what Stoplog stores for an operator's event: its hashes, time and names.
const VALUE: [u8; 120] = [b'v'; 120];

#[derive(clap::Args)]
pub struct Args {
    server: Server,
    /// The leader's address
    address: String,
    #[arg(long)]
    clients: usize,
    #[arg(long)]
    seconds: f64,
    /// Makes this run's keys differ from another's
    #[arg(long)]
    run: u32,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Server {
    /// Client N pauses and resumes the backfill of the supervisor `sN`, which is an event each time
    Stoplog,
    /// Each write puts a new key, over gRPC
    Etcd,
}

enum Client {
    Stoplog(BufReader<TcpStream>),
    Etcd(h2::client::SendRequest<Bytes>),
}

impl Args {
    pub async fn run(self) -> Result<Value> {
        let started = Instant::now();
        let deadline = started + Duration::from_secs_f64(self.seconds);
        let mut clients = JoinSet::new();
        for number in 0..self.clients {
            let (server, address) = (self.server, self.address.clone());
            clients.spawn(async move {
                let mut client = Client::connect(server, &address).await?;
                let mut waits = Vec::new();
                // An even number leaves each supervisor as it was found.
                while Instant::now() < deadline || waits.len() % 2 == 1 {
                    let (sent, key) = (Instant::now(), format!("{}-{number}-{}", self.run, waits.len()));
                    match &mut client {
                        Client::Stoplog(stream) => toggle(stream, &address, number, waits.len() % 2 == 0, &key).await?,
                        Client::Etcd(sender) => put(sender, &address, &key).await?,
                    }
                    waits.push(sent.elapsed().as_secs_f64());
                }
                anyhow::Ok(waits)
            });
        }
        let mut waits = clients.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat();
        let seconds = started.elapsed().as_secs_f64();
        waits.sort_by(f64::total_cmp);
        Ok(json!({ "writes": waits.len(), "seconds": seconds, "p99": waits.get(waits.len() * 99 / 100) }))
    }
}

impl Client {
    async fn connect(server: Server, address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await.with_context(|| format!("cannot reach {address}"))?;
        stream.set_nodelay(true)?;
        Ok(match server {
            Server::Stoplog => Self::Stoplog(BufReader::new(stream)),
            Server::Etcd => {
                let (sender, connection) = h2::client::handshake(stream).await?;
                tokio::spawn(connection);
                Self::Etcd(sender)
            }
        })
    }
}

async fn toggle(stream: &mut BufReader<TcpStream>, host: &str, number: usize, pause: bool, key: &str) -> Result<()> {
    let action = if pause { "pause" } else { "resume" };
    let request = format!(
        "POST /v1/supervisors/s{number}/backfill/{action} HTTP/1.1\r\n\
         Host: {host}\r\nIdempotency-Key: {key}\r\nContent-Length: 0\r\n\r\n"
    );
    stream.write_all(request.as_bytes()).await?;
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(stream.read_line(&mut head).await? > 0, "the connection was closed");
    }
    let length =
        head.lines().find_map(|line| line.strip_prefix("content-length: ")).context("a reply has no length")?;
    let mut body = vec![0; length.parse()?];
    stream.read_exact(&mut body).await?;
    ensure!(head.starts_with("HTTP/1.1 200"), "{head}{}", String::from_utf8_lossy(&body));
    Ok(())
}

async fn put(sender: &mut h2::client::SendRequest<Bytes>, host: &str, key: &str) -> Result<()> {
    // A `PutRequest`, whose two fields are each shorter than 128 bytes.
    let message = [&[0x0a, key.len() as u8], key.as_bytes(), &[0x12, VALUE.len() as u8], &VALUE].concat();
    let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let request = http::Request::post(format!("http://{host}/etcdserverpb.KV/Put"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(())?;
    std::future::poll_fn(|context| sender.poll_ready(context)).await?;
    let (response, mut stream) = sender.send_request(request, false)?;
    stream.send_data(frame.into(), true)?;
    let (head, mut body) = response.await?.into_parts();
    while let Some(chunk) = body.data().await {
        body.flow_control().release_capacity(chunk?.len())?;
    }
    let trailers = body.trailers().await?.unwrap_or(head.headers);
    ensure!(trailers.get("grpc-status").is_some_and(|status| status == "0"), "etcd refused a put: {trailers:?}");
    Ok(())
}
