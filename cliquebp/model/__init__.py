"""Variables, factors, nets and evidence. Names become integers here."""
