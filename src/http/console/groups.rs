//! Groups, their members and their lag.

use std::slice;

use serde::Deserialize;
use serde_json::{Value, json};

use super::gaps::Gaps;
use super::lag::{Standing, measure};
use super::page::{Page, gather, matches};
use super::reply::{Outcome, Parameters, answer, refusal};
use crate::client::{Admin, ErrorKind, GroupListing, GroupProtocol, MemberDescription};
use crate::http::caller::Caller;

/// No request lists a topic's groups, so each group is asked in turn.
const MAX_GROUPS_ASKED: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GroupList {
    /// Keeps only the groups that read it, and only their lag there.
    topic: Option<String>,
    search: String,
    page: Option<usize>,
}

/// The search and the page apply to its partitions and to its members.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OneGroup {
    group: String,
    #[serde(default)]
    search: String,
    page: Option<usize>,
}

pub async fn list(caller: Caller, Parameters(asked): Parameters<GroupList>) -> Outcome {
    let (admin, gaps) = (caller.client().admin(), Gaps::new());
    let work = async {
        let mut groups = admin.list_groups().await.map_err(refusal)?;
        groups.retain(|group| matches(&group.id, &asked.search));
        if let Some(topic) = &asked.topic {
            groups = readers(&admin, groups, topic, &gaps).await;
        }
        let page = Page::of(groups, asked.page);
        let loading = page
            .items
            .iter()
            .map(|it| Standing::load(&admin, &it.id, &gaps));
        let mut standings = gather(loading.collect()).await;
        if let Some(topic) = &asked.topic {
            for standing in &mut standings {
                standing.partitions.retain(|it, _| it.topic() == topic);
            }
        }
        measure(&admin, &mut standings, &gaps).await;
        let rows = page.items.iter().zip(&standings).map(|(group, standing)| {
            json!({
                "id": group.id,
                "state": group.state,
                "members": standing.member_count(),
                "topics": standing.topics(),
                "lag": standing.lag(),
            })
        });
        Ok(json!({ "groups": page.with(rows) }))
    };
    answer(&gaps, work).await
}

async fn readers(
    admin: &Admin,
    mut groups: Vec<GroupListing>,
    topic: &str,
    gaps: &Gaps,
) -> Vec<GroupListing> {
    if groups.len() > MAX_GROUPS_ASKED {
        let message = format!("only the first {MAX_GROUPS_ASKED} were asked, so search by name");
        gaps.note("every group", message);
        groups.truncate(MAX_GROUPS_ASKED);
    }
    let asking = groups.into_iter().map(|group| async move {
        let standing = Standing::load(admin, &group.id, gaps).await;
        standing.topics().contains(topic).then_some(group)
    });
    gather(asking.collect())
        .await
        .into_iter()
        .flatten()
        .collect()
}

pub async fn describe(caller: Caller, Parameters(asked): Parameters<OneGroup>) -> Outcome {
    let (admin, gaps) = (caller.client().admin(), Gaps::new());
    let work = async {
        let commits = admin
            .list_group_offsets(&asked.group)
            .await
            .map_err(refusal)?;
        let description = match admin.describe_group(&asked.group).await {
            // Under KIP-848, one hidden topic hides all the members.
            Err(error) if error.kind() == ErrorKind::NotAuthorized => {
                gaps.note_error("the group's members", &error);
                None
            }
            described => Some(described.map_err(refusal)?),
        };
        let mut standing = Standing::new(description, Some(commits));
        measure(&admin, slice::from_mut(&mut standing), &gaps).await;
        let description = standing.description.as_ref();
        Ok(json!({
            "state": description.map(|it| &it.state),
            "protocol": description.map(|it| match it.protocol {
                GroupProtocol::Classic => "classic",
                GroupProtocol::Consumer => "consumer",
            }),
            "assignor": description.map(|it| &it.assignor),
            "lag": standing.lag(),
            "member_count": standing.member_count(),
            "partitions": partition_page(&standing, &asked),
            "members": member_page(&standing, &asked),
        }))
    };
    answer(&gaps, work).await
}

fn members(standing: &Standing) -> &[MemberDescription] {
    standing.description.as_ref().map_or(&[], |it| &it.members)
}

fn partition_page(standing: &Standing, asked: &OneGroup) -> Page<Value> {
    let found = (standing.partitions.iter()).filter(|(it, _)| matches(it.topic(), &asked.search));
    let page = Page::of(found.collect(), asked.page);
    page.with(page.items.iter().map(|(partition, progress)| {
        json!({
            "topic": partition.topic(),
            "partition": partition.partition(),
            "client_id": progress.member.map(|index| &members(standing)[index].client_id),
            "committed": progress.committed,
            "end": progress.end,
            "lag": progress.lag,
        })
    }))
}

fn member_page(standing: &Standing, asked: &OneGroup) -> Page<Value> {
    let found = members(standing).iter().filter(|member| {
        let names = [&member.id, &member.client_id, &member.client_host];
        (names.into_iter().chain(&member.instance_id)).any(|name| matches(name, &asked.search))
    });
    let page = Page::of(found.collect(), asked.page);
    page.with(page.items.iter().map(|member| {
        let progress = member
            .assignment
            .iter()
            .filter_map(|it| standing.partitions.get(it));
        json!({
            "id": member.id,
            "client_id": member.client_id,
            "instance_id": member.instance_id,
            "host": member.client_host.trim_start_matches('/'),
            "partitions": member.assignment.len(),
            "lag": progress.map(|it| it.lag).sum::<Option<i64>>(),
        })
    }))
}
