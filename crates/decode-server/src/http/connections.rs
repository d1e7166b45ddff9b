//! Accepts connections, and bounds how many there are and how long a client may keep one waiting.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{self, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time;
use tokio_io_timeout::TimeoutStream;

use crate::app::App;

/// The most that a request's headers may take, and that waits to be written.
const BUFFER_BYTES: usize = 64 << 10;
/// Accepting fails while the process has no file descriptor left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// A client that has sent nothing for this long has stopped sending.
const QUIET: Duration = Duration::from_millis(200);

/// Serves until `stop` is true, and then until the requests that have begun have ended.
pub(crate) async fn serve(listener: TcpListener, app: Arc<App>, mut stop: watch::Receiver<bool>) {
    let (router, options) = (super::router(app.clone()), &app.options);
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = stopped(&mut stop) => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < options.max_connections => match accepted {
                Ok((socket, _)) => drop(connections.spawn(talk(socket, router.clone(), options.timeout, stop.clone()))),
                Err(_) => time::sleep(ACCEPT_PAUSE).await,
            },
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

async fn stopped(stop: &mut watch::Receiver<bool>) {
    let _ = stop.wait_for(|&is_stopping| is_stopping).await;
}

/// Every error here means that the client has left or broken the protocol, so there is nobody to tell.
async fn talk(socket: TcpStream, router: Router, timeout: Duration, mut stop: watch::Receiver<bool>) {
    let _ = socket.set_nodelay(true);
    let mut socket = TimeoutStream::new(socket);
    socket.set_write_timeout(Some(3 * timeout));
    let mut socket = pin!(socket);
    {
        // hyper drops a request's handler or stream as soon as the client closes its end, and that cancels it.
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(timeout)
            .max_header_size(BUFFER_BYTES)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(socket.as_mut()), TowerToHyperService::new(router));
        let mut connection = pin!(connection);
        tokio::select! {
            _ = connection.as_mut() => {}
            () = stopped(&mut stop) => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
    }
    // Closing on unread bytes resets the connection, and a client that is still sending would miss its refusal.
    let _ = socket.shutdown().await;
    socket.as_mut().set_read_timeout_pinned(Some(QUIET));
    let _ = time::timeout(timeout, io::copy(&mut socket, &mut io::sink())).await;
}
