-- Now that every kind is defined, the analyses of an earlier release get this one's layers.

DO $$
DECLARE
    layer kmeans_store.layers;
    stored record;
    relation regclass;
BEGIN
    FOR layer IN SELECT * FROM kmeans_store.layers
                 UNION SELECT (kmeans_store.point_versions(analysis, srid)).* FROM kmeans_store.layers LOOP
        CALL kmeans_store.create_layer(layer);
    END LOOP;
    FOR stored IN SELECT analysis, array_agg(version) AS numbers FROM kmeans_store.versions GROUP BY 1 LOOP
        FOR relation IN SELECT kmeans_store.tables_of(stored.analysis) LOOP
            CALL kmeans_store.set_up(relation, stored.analysis);
        END LOOP;
        CALL kmeans_store.complete_layers(stored.analysis, stored.numbers);
        CALL kmeans_store.index_version(stored.analysis, kmeans_store.current_number(stored.analysis));
        CALL kmeans_store.complete_assignments(stored.analysis, anew => true);
    END LOOP;
END $$;
