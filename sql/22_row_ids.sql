-- The record of the ids that `load --into` generated. Its hashes could confirm a guessed row, so a
-- role sees only its own.

CALL kmeans_store.set_policy('kmeans_store.row_ids', 'owners', 'USING (kmeans_store.acts_as(owner))');
