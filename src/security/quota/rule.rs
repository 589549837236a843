//! Which quota applies to a client, and whom it is shared with.

use std::time::Duration;

use crate::metadata::{Access, Quota};
use crate::protocol::{QuotaEntity, QuotaKind, QuotaName};

#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub user: &'a str,
    pub id: &'a str,
}

/// Clients whose rules are equal share one allowance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule<'a> {
    pub quota: Quota,
    /// `None` if the allowance is shared across users.
    pub user: Option<&'a str>,
    /// `None` if it is shared across client ids.
    pub client_id: Option<&'a str>,
}

impl<'a> Rule<'a> {
    /// Kafka's precedence: the user decides first, and a name goes before the default, which goes
    /// before no mention. Each kind is looked up on its own.
    pub fn find(access: &Access, client: Client<'a>, kind: QuotaKind) -> Option<Self> {
        let halves = |name: &str| {
            let named = QuotaName::Named(name.to_owned());
            [Some(named), Some(QuotaName::Default), None]
        };
        let mut entities = halves(client.user).into_iter().flat_map(|user| {
            halves(client.id).map(|client_id| QuotaEntity {
                user: user.clone(),
                client_id,
            })
        });
        entities.find_map(|entity| {
            let quotas = access.quotas.get(&entity)?;
            Some(Self {
                quota: *quotas.iter().find(|quota| quota.kind == kind)?,
                user: entity.user.map(|_| client.user),
                client_id: entity.client_id.map(|_| client.id),
            })
        })
    }
}

impl Quota {
    /// How long it takes to earn `amount`: bytes, or seconds of a core.
    pub(super) fn cost(self, amount: f64) -> Duration {
        // Request time is noisy, and one hiccup must not silence a client for long.
        const MAX_TIME_COST_SECONDS: f64 = 1.0;
        const MAX_BYTES_COST_SECONDS: f64 = 3600.0;
        Duration::from_secs_f64(match self.kind {
            QuotaKind::RequestPercentage => {
                (100.0 * amount / self.limit).min(MAX_TIME_COST_SECONDS)
            }
            _ => (amount / self.limit).min(MAX_BYTES_COST_SECONDS),
        })
    }
}
