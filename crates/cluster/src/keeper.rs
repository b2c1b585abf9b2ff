//! The actor that keeps a node in its cluster. At each heartbeat it renews the node's leases,
//! looks at the others, moves shards and publishes the routes. Opening a shard and handing one
//! over run beside it, so that they never delay a heartbeat.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tollgate_store::{Fence, Grant, ShardId, StoreError, View};

use crate::cluster::Shared;
use crate::holdings::hosts;
use crate::placement::SESSION_LEASE;
use crate::routes::Route;
use crate::{Holdings, Place, SHARD_LEASE, SHARDS, ShardHost, Step, Tenure};

pub(crate) const HEARTBEAT_EVERY: Duration = Duration::from_millis(250);
/// A node stops serving this long before others may take over, as clocks run at different rates.
const LEASE_MARGIN: Duration = Duration::from_millis(250);
/// How long heartbeats must succeed before others are judged, or fail before calls are refused.
const SETTLED_AFTER: Duration = Duration::from_secs(1);

pub(crate) enum Message {
    Beat,
    /// With a witness for each role's tenure, unless one could not open.
    Opened(Fence, Option<Vec<Weak<()>>>),
    HandedOver(Fence),
}

#[derive(Clone)]
pub(crate) struct Keeper {
    pub(crate) shared: Arc<Shared>,
    pub(crate) hosts: Arc<[Arc<dyn ShardHost>]>,
}

pub(crate) struct State {
    holdings: Holdings,
    witnesses: HashMap<ShardId, (Fence, Vec<Weak<()>>)>,
    moves: JoinSet<()>,
    /// Absent while heartbeats fail.
    view: Option<View>,
    /// When the last heartbeat that got through was sent.
    renewed: Instant,
    /// When heartbeats last began to get through.
    steady_since: Instant,
}

impl Keeper {
    async fn beat(&self, myself: &ActorRef<Message>, state: &mut State) -> Result<(), StoreError> {
        let (shared, sent) = (&self.shared, Instant::now());
        if sent >= state.renewed + SESSION_LEASE - SHARD_LEASE {
            shared.sessions.lose_all();
        }
        if !shared
            .leases
            .heartbeat(shared.me(), shared.sessions.count(), shared.draining.is_cancelled())
            .await?
        {
            return self.join_again(state).await;
        }
        let (me, view) = (shared.me(), shared.leases.view().await?);
        if state.view.is_none() || sent >= state.renewed + SHARD_LEASE {
            state.steady_since = sent;
        }
        state.renewed = sent;
        let steady = sent >= state.steady_since + SETTLED_AFTER;
        shared.members.store(Arc::new(shared.members.load().next(
            &view,
            me,
            steady,
            &shared.credentials,
        )));
        if view.node(me).is_some_and(|node| node.draining) {
            shared.draining.cancel();
            let settled =
                view.leases.iter().all(|lease| lease.owner.is_some_and(|owner| owner != me));
            let hosts = hosts(&view);
            shared.drained.send_replace(settled || hosts.is_empty() || hosts.contains(&me));
        }

        for (_, (fence, _)) in
            state.witnesses.extract_if(|_, (_, all)| all.iter().any(|it| it.strong_count() == 0))
        {
            if state.holdings.serving(fence.shard) == Some(fence) {
                state.holdings.gone(fence);
            }
        }
        let steps = state.holdings.steps(&view, me, steady);
        let dead = view
            .nodes
            .iter()
            .find(|node| steady && node.silent_for >= SESSION_LEASE)
            .map(|node| node.incarnation);
        state.view = Some(view);
        self.publish(state);

        let mut wanted = Vec::new();
        for step in steps {
            match step {
                Step::Take(seen) => wanted.push(seen),
                Step::HandOver(fence) => {
                    drop(state.moves.spawn(self.clone().hand_over(myself.clone(), fence)))
                }
                Step::Lose(shard) => self.hosts.iter().for_each(|host| host.lose(shard)),
            }
        }
        if !wanted.is_empty() {
            for grant in shared.leases.take(me, &wanted, SHARD_LEASE).await? {
                state.holdings.granted(grant.fence);
                state.moves.spawn(self.clone().open(myself.clone(), grant));
            }
        }
        match dead {
            Some(dead) => shared.leases.remove(dead, SESSION_LEASE).await,
            None => Ok(()),
        }
    }

    /// The others have given this node up for dead, so it owns nothing.
    async fn join_again(&self, state: &mut State) -> Result<(), StoreError> {
        state.view = None;
        self.shared.sessions.lose_all();
        for fence in state.holdings.take_all() {
            self.hosts.iter().for_each(|host| host.lose(fence.shard));
        }
        if let Some(me) = self.shared.leases.join(&self.shared.member, SHARD_LEASE).await? {
            tracing::warn!("this node had been dropped from the cluster, and has joined again");
            self.shared.incarnation.store(me.0, Ordering::Release);
        }
        Ok(())
    }

    async fn open(self, myself: ActorRef<Message>, grant: Grant) {
        let opened = join_all(self.hosts.iter().map(async |host| {
            let (tenure, witness) = Tenure::new(grant.fence);
            host.open(tenure, grant.parcel.clone()).await.then_some(witness)
        }));
        let _ =
            myself.send_message(Message::Opened(grant.fence, opened.await.into_iter().collect()));
    }

    /// If the release fails, a later heartbeat finds the lease still this node's and starts over.
    async fn hand_over(self, myself: ActorRef<Message>, fence: Fence) {
        let parcels = join_all(self.hosts.iter().map(|host| host.hand_over(fence.shard))).await;
        if let Err(error) =
            self.shared.leases.release(fence, parcels.into_iter().flatten().next()).await
        {
            tracing::warn!(shard = fence.shard.0, %error, "a shard was not released");
        }
        let _ = myself.send_message(Message::HandedOver(fence));
    }

    async fn leave(&self, myself: &ActorRef<Message>, state: &mut State) {
        for fence in state.holdings.take_all() {
            state.moves.spawn(self.clone().hand_over(myself.clone(), fence));
        }
        self.publish(state);
        std::mem::take(&mut state.moves).join_all().await;
        self.shared.sessions.lose_all();
        if let Err(error) = self.shared.leases.remove(self.shared.me(), Duration::ZERO).await {
            tracing::warn!(%error, "this node could not sign off; its leases will lapse");
        }
        self.shared.left.cancel();
    }

    fn publish(&self, state: &State) {
        let members = self.shared.members.load();
        let route = |shard: ShardId| {
            let Some(view) = &state.view else {
                return if state.renewed.elapsed() < SETTLED_AFTER {
                    Route::Moving
                } else {
                    Route::Unknown
                };
            };
            let owner =
                view.leases[usize::from(shard.0)].owner.and_then(|owner| members.get(owner));
            match owner.map(|owner| &owner.place) {
                _ if state.holdings.serving(shard).is_some() => Route::Here,
                Some(Place::There(remote)) => Route::There(remote.peer.clone()),
                Some(Place::Here) | None => Route::Moving,
            }
        };
        let routes = (0..SHARDS).map(ShardId).map(route).collect();
        self.shared.routes.publish(routes, state.renewed + SHARD_LEASE - LEASE_MARGIN);
    }
}

impl Actor for Keeper {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        (): (),
    ) -> Result<State, ActorProcessingErr> {
        let (holdings, witnesses, moves) = Default::default();
        let now = Instant::now();
        let _ = myself.send_message(Message::Beat);
        Ok(State { holdings, witnesses, moves, view: None, renewed: now, steady_since: now })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Beat if self.shared.leaving.is_cancelled() => self.leave(&myself, state).await,
            Message::Beat => {
                while state.moves.try_join_next().is_some() {}
                if let Err(error) = self.beat(&myself, state).await
                    && state.view.take().is_some()
                {
                    tracing::warn!(%error, "the database is away; calls are refused until it is back");
                }
                myself.send_after(HEARTBEAT_EVERY, || Message::Beat);
            }
            Message::Opened(fence, Some(witnesses)) => {
                state.holdings.opened(fence);
                if state.holdings.serving(fence.shard) == Some(fence) {
                    state.witnesses.insert(fence.shard, (fence, witnesses));
                }
            }
            Message::Opened(fence, None) | Message::HandedOver(fence) => state.holdings.gone(fence),
        }
        self.publish(state);
        Ok(())
    }
}
