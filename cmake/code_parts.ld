/* Gathers the code and constants that only some runs need into parts, which core/os/code_parts.c can
 * keep out of memory. This adds to GNU ld's own script. What it does not name is always counted. */
SECTIONS
{
  .text.start_part ALIGN(4K) : {
    nb_code_part_0 = .;
    *libbpf.a:*(EXCLUDE_FILE(*:bpf.c.*) .text*)
    *libbpf.a:*(EXCLUDE_FILE(*:bpf.c.*) .rodata*)
    *libelf.a:*(.text* .rodata*)
    *libnb_sampler.a:nb_*_bpf.c.*(.rodata*)
    *libnb_commands.a:*(.text* .rodata*)
    *libnb_options.a:completion.c.*(.rodata*)
    *libnb_options.a:help.c.*(.rodata*)
    *libnb_probes.a:probe_fields.c.*(.text* .rodata*)
    *libnb_probes.a:probe_sites.c.*(.text* .rodata*)
    *libnb_probes.a:uprobe_files.c.*(.text* .rodata*)
    *libnb_symbolize.a:dwarf_helper.c.*(.text* .rodata*)
    *libnb_query.a:narrowing.c.*(.text*)
    *libnb_query.a:source_lines.c.*(.text*)
    *libnb_query.a:trace*.c.*(.text* .rodata*)
    /* Regular expressions, and the tables of wide characters that they use. */
    *libc.a:reg*o(.text* .rodata*)
    *libc.a:iswalpha.*o(.rodata*)
    *libc.a:iswpunct.*o(.rodata*)
    *libc.a:towctrans.*o(.rodata*)
  }
  .text.tls_part ALIGN(4K) : {
    nb_code_part_1 = .;
    *libmbedtls.a:*(.text* .rodata*)
    *libmbedx509.a:*(.text* .rodata*)
    *libmbedcrypto.a:*(EXCLUDE_FILE(*:sha256.c.* *:platform_util.c.*) .text*)
    *libmbedcrypto.a:*(EXCLUDE_FILE(*:sha256.c.* *:platform_util.c.*) .rodata*)
  }
  .text.zstd_part ALIGN(4K) : {
    nb_code_part_2 = .;
    *libzstd.a:*(.text* .rodata*)
  }
  .text.files_part ALIGN(4K) : {
    nb_code_part_3 = .;
    *libnb_render.a:*(EXCLUDE_FILE(*:formats.c.*) .text*)
    *libnb_render.a:*(EXCLUDE_FILE(*:formats.c.*) .rodata*)
  }
  .text.views_part ALIGN(4K) : {
    nb_code_part_4 = .;
    *libnb_query.a:*(.text*)
    *libnb_tui.a:*(.text* .rodata*)
    *libnb_web.a:*(.text* .rodata*)
  }
  .text.spool_part ALIGN(4K) : {
    nb_code_part_5 = .;
    *libnb_export.a:*(.text* .rodata*)
    *libnb_net.a:*(.text* .rodata*)
    *libnb_otlp.a:*(.text* .rodata*)
    *libnb_symbfile.a:*(.text* .rodata*)
    *libnb_symdb.a:*(.text* .rodata*)
    *libnb_upload.a:*(.text* .rodata*)
    *libnb_report.a:spool_sink.c.*(.text*)
    *nanopb.a:*(.text* .rodata*)
    /* The resolver. */
    *libc.a:getaddrinfo.*o(.text*)
    *libc.a:lookup_*o(.text*)
    *libc.a:res_*o(.text*)
    *libc.a:resolvconf.*o(.text*)
  }
  .text.watch_part ALIGN(4K) : {
    nb_code_part_6 = .;
    *libnb_incident.a:*(.text* .rodata*)
    *libnb_collect.a:culprits.c.*(.text*)
    *libnb_collect.a:deaths.c.*(.text*)
    *libnb_collect.a:*watch.c.*(.text*)
    *libnb_process.a:archived_mappings.c.*(.text*)
    *libnb_process.a:death_reports.c.*(.text*)
    *libnb_process.a:inventory.c.*(.text*)
    *libnb_report.a:incident_reporter.c.*(.text*)
    *libnb_report.a:rss_profile.c.*(.text*)
  }
  /* The strings of the options stay behind, since a setting may point to its default. */
  .text.options_part ALIGN(4K) : {
    nb_code_part_7 = .;
    *libnb_options.a:*(.text* .rodata.nb_options)
    . = ALIGN(4K);
    nb_code_part_8 = .;
  }
}
INSERT BEFORE .text;
