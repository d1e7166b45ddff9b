use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use decode_engine::Handle;
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::sync::watch;

use crate::app::App;
use crate::{Error, Options, http};

/// Threads that prepare requests and write whole answers. They end when they are idle.
const HELPER_THREADS: usize = 16;
/// As much as a program's main thread has, since templates and schemas nest deeply.
const STACK_BYTES: usize = 8 << 20;

/// An HTTP server on a thread of its own. Dropping it [stops](Self::stop) it, and waits for the running requests.
pub struct Server {
    address: SocketAddr,
    app: Arc<App>,
    is_stopping: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Listens, and answers with `engine` from now on.
    pub fn start(engine: Handle, options: Options) -> Result<Self, Error> {
        let listener = options.listen()?;
        // One thread serves every connection, as it only moves bytes. The cores are the model's.
        let runtime = Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(HELPER_THREADS)
            .thread_name("decode-helper")
            .thread_stack_size(STACK_BYTES)
            .build()
            .map_err(|cause| Error::Thread { cause })?;
        let registered = listener.set_nonblocking(true).and_then(|()| {
            let _entered = runtime.enter();
            Ok((listener.local_addr()?, TcpListener::from_std(listener)?))
        });
        let (address, listener) = registered.map_err(|cause| Error::Listen { address: options.address, cause })?;

        let app = Arc::new(App::new(engine, options));
        let (is_stopping, stop) = watch::channel(false);
        let serving = http::serve(listener, app.clone(), stop);
        let thread = thread::Builder::new().name("decode-server".into()).stack_size(STACK_BYTES);
        let thread = thread.spawn(move || runtime.block_on(serving)).map_err(|cause| Error::Thread { cause })?;
        Ok(Self { address, app, is_stopping, thread: Some(thread) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many tokens it has generated so far.
    pub fn generated_tokens(&self) -> u64 {
        self.app.metrics.generated_tokens.get()
    }

    /// Stops listening, and returns at once. Running requests go on to their end, unless [`Handle::cancel_all`] cuts
    /// them short.
    pub fn stop(&self) {
        self.is_stopping.send_replace(true);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
        if let Some(thread) = self.thread.take() {
            // If it panicked, its connections are closed already.
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}
