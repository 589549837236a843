//! The settings that every connection of a client shares.

use std::sync::Arc;
use std::time::Duration;

use super::cluster::Cluster;
use super::connection::Address;
#[cfg(feature = "broker")]
use super::connection::Dialer;
use super::delay::Watcher;
use super::limits::{TIMEOUTS, check_range, check_string};
use super::security::LoadedTls;
use super::{Client, Result, Sasl, Tls};

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub client_id: String,
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
    pub operation_timeout: Duration,
    pub metadata_max_age: Duration,
    pub tls: Option<LoadedTls>,
    pub sasl: Option<Sasl>,
    pub watcher: Watcher,
    #[cfg(feature = "broker")]
    pub dialer: Option<Dialer>,
}

/// Sets up a [`Client`]. Made by [`Client::builder`].
///
/// ```
/// use ringwake::client::Client;
///
/// # ringwake::internals::with_broker(async |bootstrap| {
/// let client = Client::builder(bootstrap)
///     .client_id("billing")
///     .operation_timeout(std::time::Duration::from_secs(10))
///     .wait_for_brokers(true)
///     .connect()
///     .await?;
/// assert!(client.admin().list_topics().await?.is_empty());
/// # Ok(()) });
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    bootstrap: String,
    wait_for_brokers: bool,
    tls: Option<Tls>,
    settings: Settings,
}

impl ClientBuilder {
    pub(super) fn new(bootstrap: String) -> Self {
        Self {
            bootstrap,
            wait_for_brokers: false,
            tls: None,
            settings: Settings {
                client_id: "ringwake".into(),
                connect_timeout: Duration::from_secs(5),
                request_timeout: Duration::from_secs(30),
                operation_timeout: Duration::from_secs(30),
                metadata_max_age: Duration::from_secs(60),
                tls: None,
                sasl: None,
                watcher: Watcher::default(),
                #[cfg(feature = "broker")]
                dialer: None,
            },
        }
    }

    /// Encrypts every connection, and checks each broker's certificate. Default: plain text.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Logs in on every connection, and again whenever a broker's session is about to end.
    /// Default: no login.
    pub fn sasl(mut self, sasl: Sasl) -> Self {
        self.settings.sasl = Some(sasl);
        self
    }

    /// The name that brokers show in their logs, and keep quotas by. Default: `ringwake`.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.settings.client_id = id.into();
        self
    }

    /// How long one attempt to connect to a broker may take, TLS and login included. Default: 5 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.settings.connect_timeout = timeout;
        self
    }

    /// How long a broker may take over one request before its connection is given up.
    /// Default: 30 s. A broker that loses its partitions to another is left much sooner.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.settings.request_timeout = timeout;
        self
    }

    /// How long an admin call, a seek or the first look at a topic may take, retries included.
    /// Default: 30 s.
    pub fn operation_timeout(mut self, timeout: Duration) -> Self {
        self.settings.operation_timeout = timeout;
        self
    }

    /// How often metadata is read again when nothing fails, which is how a producer finds new
    /// partitions. Default: 60 s.
    pub fn metadata_max_age(mut self, age: Duration) -> Self {
        self.settings.metadata_max_age = age;
        self
    }

    /// Whether [`connect`](Self::connect) keeps trying for the operation timeout when no broker
    /// is up, and for a second when one refuses it, as one does that has yet to hear of a new user.
    /// Default: `false`, which fails once every address has.
    pub fn wait_for_brokers(mut self, wait: bool) -> Self {
        self.wait_for_brokers = wait;
        self
    }

    /// Has `hear` told the cause of each long delay, many times if it lasts.
    #[cfg(feature = "broker")]
    pub(crate) fn on_delay(mut self, hear: fn(&super::Error)) -> Self {
        self.settings.watcher = Watcher(Some(hear));
        self
    }

    /// Reaches one of the bootstrap brokers and learns the others from it.
    pub async fn connect(self) -> Result<Client> {
        let mut settings = self.settings;
        check_string("client_id", &settings.client_id)?;
        check_range("connect_timeout", settings.connect_timeout, TIMEOUTS)?;
        check_range("request_timeout", settings.request_timeout, TIMEOUTS)?;
        check_range("operation_timeout", settings.operation_timeout, TIMEOUTS)?;
        check_range("metadata_max_age", settings.metadata_max_age, TIMEOUTS)?;
        settings.sasl.iter().try_for_each(Sasl::check)?;
        settings.tls = self.tls.as_ref().map(Tls::load).transpose()?;
        let addresses = self.bootstrap.split(',').map(Address::parse);
        let cluster = Arc::new(Cluster::new(addresses.collect::<Result<_>>()?, settings));
        let silence = format!("no broker at {} answered", self.bootstrap);
        let mut attempts = cluster.attempts().with_timeout_message(silence);
        if self.wait_for_brokers {
            cluster.doubt_refusals();
        }
        loop {
            match attempts.run(cluster.refresh(&[], false)).await? {
                Ok(()) => break,
                Err(error) if self.wait_for_brokers => attempts.pause_after(error).await?,
                Err(error) => return Err(error),
            }
        }
        cluster.doubt_refusals();
        Ok(Client { cluster })
    }
}

#[cfg(feature = "broker")]
impl Client {
    /// A client inside the broker that advertises `host` and `port`. It dials at its first call.
    pub(crate) fn within_broker(
        client_id: &str,
        (host, port): (&str, u16),
        dialer: Dialer,
    ) -> Self {
        let mut settings = Self::builder(host).client_id(client_id).settings;
        settings.dialer = Some(dialer);
        let host = host.into();
        let cluster = Arc::new(Cluster::new(vec![Address { host, port }], settings));
        cluster.doubt_refusals();
        Self { cluster }
    }
}
