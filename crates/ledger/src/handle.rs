//! The ledger as other roles see it, whichever node owns the account.

use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tollgate_cluster::{Router, ShardHost, StartError, Supervisor, Unavailable};
use tollgate_limiter::Limiter;
use tollgate_model::{AccountId, CallId, Credits, IdempotencyKey};
use tollgate_store::Journal;

use crate::actor::LedgerActor;
use crate::command::{Command, Refund, Refusal, Reply, Statement};
use crate::layout::Book;
use crate::wire::LedgerRole;
use crate::{Claim, Hold, Totals, history};

/// Log entries kept over all shards. Replaying them is most of what a restart costs.
const LOG_WINDOW: usize = 400_000;
/// A few renewals can be late before a hold's owner counts as silent.
const RENEW_EVERY: Duration = Duration::from_secs(1);
const MAX_CONCURRENT_ACCOUNTS: usize = 256;

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// How long call records are kept. Daily usage is kept for good.
    pub record_days: u32,
    /// The bytes that one account's idempotency keys and their outcomes may store in a day, UTC.
    pub replay_quota: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { record_days: 90, replay_quota: u64::MAX }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AdjustError {
    #[error("this idempotency key was used with another request; use a new key")]
    KeyReused,
    #[error("an account can be credited at most {} in all", Credits::MAX)]
    TooLarge,
    #[error("the account has no record of that call")]
    UnknownCall,
    #[error("a call cannot be refunded more than it was charged")]
    MoreThanCharged,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

#[derive(Clone)]
pub struct Ledger(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) router: Arc<Router<LedgerRole>>,
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) settings: Settings,
    pub(crate) event_raised: Arc<Notify>,
    /// The holds that values on this node own, and by how many: two while one is handed over.
    owned: Mutex<HashMap<CallId, (AccountId, u32)>>,
    runtime: tokio::runtime::Handle,
}

impl Ledger {
    /// The ledger of a single node. Holds that an earlier process left open end as ambiguous.
    pub async fn start(
        root: &Supervisor,
        journal: Arc<dyn Journal>,
        settings: Settings,
    ) -> Result<Self, StartError> {
        Self::join(root, journal, settings, Limiter::start(root).await?).await
    }

    /// A ledger whose accounts are where the limiter's are.
    pub async fn join(
        root: &Supervisor,
        journal: Arc<dyn Journal>,
        settings: Settings,
        limiter: Limiter,
    ) -> Result<Self, StartError> {
        let routes = limiter.routes().clone();
        let event_raised = Arc::<Notify>::default();
        let (sole, log_window) = (routes.is_sole(), LOG_WINDOW / usize::from(routes.shard_count()));
        let actor = |shard| LedgerActor {
            limiter: limiter.clone(),
            shard,
            journal: journal.clone(),
            log_window,
            replay_quota: settings.replay_quota,
            event_raised: event_raised.clone(),
            sole,
            served: Arc::default(),
            writing: Arc::default(),
        };
        let router = Router::start(root, routes, actor).await?;
        let runtime = tokio::runtime::Handle::current();
        let shared = Arc::new(Shared {
            router,
            journal,
            settings,
            event_raised,
            owned: Mutex::default(),
            runtime,
        });
        tokio::spawn(renew_holds(Arc::downgrade(&shared)));
        tokio::spawn(history::expire_regularly(Arc::downgrade(&shared)));
        Ok(Self(shared))
    }

    /// What the node's leases open and close.
    pub fn host(&self) -> Arc<dyn ShardHost> {
        self.0.router.clone()
    }

    /// Writes everything out and stops serving, so that the next start has no log to replay.
    pub async fn shutdown(&self) {
        self.0.router.close().await;
    }

    pub async fn credit(
        &self,
        account: &AccountId,
        amount: Credits,
        key: Option<&IdempotencyKey>,
    ) -> Result<Totals, AdjustError> {
        self.adjust(
            account,
            Command::Credit(amount, Claim::adjustment("credit", key, &amount.to_string())),
        )
        .await
    }

    /// Gives back `amount` of a call's charge, or all that is left of it.
    pub async fn refund(
        &self,
        account: &AccountId,
        call: CallId,
        amount: Option<Credits>,
        key: Option<&IdempotencyKey>,
    ) -> Result<Totals, AdjustError> {
        let reader = self.reader(account).await?;
        let found =
            reader.find(call).await.map_err(Unavailable::from)?.ok_or(AdjustError::UnknownCall)?;
        let asked = amount.map_or_else(|| call.to_string(), |amount| format!("{call} {amount}"));
        let refund = Refund {
            generation: reader.statement.generation,
            admitted: found.admitted_at,
            charged: found.cost,
            call: found.into_call(),
            amount,
            claim: Claim::adjustment("refund", key, &asked),
        };
        self.adjust(account, Command::Refund(Arc::new(refund))).await
    }

    pub async fn totals(&self, account: &AccountId) -> Result<Totals, Unavailable> {
        Ok(self.statement(account, Command::Totals).await?.totals)
    }

    /// In the order asked.
    pub async fn totals_of(&self, accounts: &[AccountId]) -> Result<Vec<Totals>, Unavailable> {
        let asks: Vec<_> = accounts.iter().map(|account| self.totals(account)).collect();
        stream::iter(asks).buffered(MAX_CONCURRENT_ACCOUNTS).try_collect().await
    }

    /// Forgets the account, so that a later one of its name starts empty. Its running calls find
    /// their holds gone, and its rows are deleted in the background.
    pub async fn close_account(&self, account: &AccountId) -> Result<(), Unavailable> {
        let generation = self.statement(account, Command::Totals).await?.generation;
        let generation = self.statement(account, Command::Close(generation)).await?.generation;
        let (journal, book) =
            (self.0.journal.clone(), Book { account: account.clone(), generation });
        // What this leaves, the next round of expiry deletes.
        tokio::spawn(async move { history::delete_closed(&*journal, &book).await });
        Ok(())
    }

    pub(crate) fn ask(
        &self,
        account: &AccountId,
        command: Command,
    ) -> impl Future<Output = Result<Reply, Unavailable>> {
        self.0.router.ask(account, command)
    }

    pub(crate) async fn statement(
        &self,
        account: &AccountId,
        command: Command,
    ) -> Result<Statement, Unavailable> {
        match self.ask(account, command).await? {
            Reply::Totals(statement) => Ok(statement),
            other => Err(unexpected(other)),
        }
    }

    /// A value that keeps the call's hold renewed. It has no amount yet.
    pub(crate) fn own(
        &self,
        account: AccountId,
        call: CallId,
        limits: crate::Limits,
        keyed: bool,
    ) -> Hold {
        self.0.owned.lock().entry(call).or_insert_with(|| (account.clone(), 0)).1 += 1;
        let last_word = Some(Command::Abandon as fn(_) -> _);
        Hold {
            limits,
            ledger: self.clone(),
            account,
            call,
            serial: 0,
            amount: Credits::ZERO,
            keyed,
            last_word,
        }
    }

    pub(crate) fn let_go(&self, account: &AccountId, call: CallId, last_word: Option<Command>) {
        if let std::collections::hash_map::Entry::Occupied(mut owners) =
            self.0.owned.lock().entry(call)
        {
            owners.get_mut().1 -= 1;
            if owners.get().1 == 0 {
                owners.remove();
            }
        }
        if let Some(command) = last_word {
            let (ledger, account) = (self.clone(), account.clone());
            // If this does not get through, the hold expires.
            self.0.runtime.spawn(async move { ledger.ask(&account, command).await });
        }
    }

    async fn adjust(&self, account: &AccountId, command: Command) -> Result<Totals, AdjustError> {
        match self.ask(account, command).await? {
            Reply::Totals(statement) => Ok(statement.totals),
            Reply::Refused(Refusal::KeyReused) => Err(AdjustError::KeyReused),
            Reply::Refused(Refusal::TooLarge) => Err(AdjustError::TooLarge),
            Reply::Refused(Refusal::Gone) => Err(AdjustError::UnknownCall),
            Reply::Refused(Refusal::MoreThanCharged) => Err(AdjustError::MoreThanCharged),
            other => Err(unexpected(other).into()),
        }
    }
}

/// Only a node of another version could send a reply that does not fit its command.
pub(crate) fn unexpected(reply: Reply) -> Unavailable {
    tracing::error!(?reply, "the ledger's reply does not fit the command");
    Unavailable::NoAnswer("ledger")
}

/// Renews this node's holds, with one command for each account, for as long as the ledger is in use.
async fn renew_holds(shared: Weak<Shared>) {
    loop {
        tokio::time::sleep(RENEW_EVERY).await;
        let Some(ledger) = shared.upgrade().map(Ledger) else { return };
        let mut accounts: HashMap<AccountId, Vec<CallId>> = HashMap::default();
        for (call, (account, _)) in ledger.0.owned.lock().iter() {
            accounts.entry(account.clone()).or_default().push(*call);
        }
        // Apart, so that an owner that is slow delays no other's renewals.
        for (account, calls) in accounts {
            let ledger = ledger.clone();
            tokio::spawn(async move { ledger.ask(&account, Command::Renew(calls.into())).await });
        }
    }
}
