"""The names of all that the scorer is told about a candidate, by group. docs/features.md describes them.

Stored scorers name the features that they read, so a name must keep its meaning.
"""

GROUPS = {
    "name": """
        same_name same_key bare_name known_name whole_name same_case variant unmatched own_alias qualified
        spelling spelling_name spelling_whole spelling_part spelling_any name_spelt
        meaning meaning_mean meaning_description typo letters
        surface_in_name name_in_surface other_words other_word missing_word
        rare_shared rare_other rare_missing
        shared_weight first_word ends_name acronym surface_described rest_in_text
        name_in_text same_numbers other_number missing_number same_code other_code missing_code
        code_in_text contained contained_start contained_inside contained_part name_words name_letters
        upper_name defined short_name
        meaning_name meaning_centred sibling_meaning crowding sibling_letters written
        mention_matched name_matched head_matched unmatched_mention_head unmatched_name_head
        unmatched_known unmatched_capital substituted substituted_number rival_word inexact_known
        mention_difference name_difference worst_mention_word worst_name_word
        rare_difference worst_respelling unsaid_difference head_difference
        another_word misspelt_word unmatched_proper missing_proper unmatched_unknown known_surface
        mention_meant name_meant worst_meant""",
    "counts": """
        surface_links prior exact_prior usual_surface links popularity prior_unknown name_links
        static described sentences evidence names""",
    "context": """
        fitted fit fit_share fit_description fit_everywhere
        mention mention_description mention_hyperlink mention_everywhere sentence nearby
        window window_hyperlink topic topic_hyperlink description_words description_words_near sentence_words
        sentence_words_near word_before word_after attribute_in_text attribute_compared attribute_gap""",
    "document": """
        compared long_form other_long_form long_form_differs elsewhere coherence coherence_near closest""",
    "geography": """
        place population aliases country region county town station unsaid_stop named_spot around_town respelt
        own_place demonym abbreviation reworded designated after_owner after_words before_words address
        other_address preferred less_preferred in_country in_named_area holds_others same_country near_next
        share_1km support_1km share_60km support_60km share_400km support_400km share_region support_region
        stray_spot stray""",
    "mention": """
        given rivals namesakes capitalised upper_surface surface_words surface_parts context_words
        rare_surface""",
}
GROUP_OF = {name: group for group, names in GROUPS.items() for name in names.split()}
FEATURES = list(GROUP_OF)
COLUMN = {name: column for column, name in enumerate(FEATURES)}

ONLY_EARLIER = ("static", "sentences", "mention_description", "own_alias", "other_words")
"""Features that only the scorers which users trained with earlier releases read."""
DEFAULT_FEATURES = [name for name in FEATURES if name not in ONLY_EARLIER]
