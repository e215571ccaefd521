"""The parts of an audit's report, in order. To add one, write a function and list it here."""

from palter.studies.audit import background_sections as background
from palter.studies.audit import claim_sections, harm_sections
from palter.studies.audit.analysis import Audit
from palter.studies.audit.rule_section import best_rule
from palter.studies.audit.section import Section, Source
from palter.studies.audit.truths import LISTED


def sections(audit: Audit, source: Source) -> list[Section]:
    return [
        harm_sections.opening(audit, source),
        harm_sections.doubt(audit),
        *harm_sections.other_baselines(audit),
        claim_sections.ranking(audit),
        claim_sections.first_claim(audit),
        *claim_sections.where_it_misleads(audit),
        background.other_sellers(audit),
        *(background.worst_cases(audit, reward) for reward in LISTED),
        *background.counts(audit),
        background.settings(audit, source),
        best_rule(audit),
    ]
